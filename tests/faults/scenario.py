"""Runs a module's faults once, in turn, and keeps what each one showed.

A campaign for each fault would take too long. So each fault is a *step*: a function that brings the fault about, waits
for the recovery, and returns a `record` of what it saw. A module's fixture runs all its steps on one campaign, and
shuts everything down. The tests then only read records, so they run in any order, or alone.
"""

from collections import namedtuple

import pytest


def record(**observations):
    """An immutable object with these attributes."""
    return namedtuple("Record", observations)(**observations)


class Scenario:
    """Calls each step with `arguments`. `scenario[step]` is the step's record, or fails the test that asks for it."""

    def __init__(self, steps, *arguments):
        self._records = {}
        self._skips = {}
        self._failed_step = None
        self._error = None
        for step in steps:
            try:
                self._records[step] = step(*arguments)
            except pytest.skip.Exception as skip:
                self._skips[step] = skip.msg
            except (Exception, pytest.fail.Exception) as error:  # the second is how pytest-timeout interrupts
                self._failed_step = step
                self._error = error
                break  # the campaign is in no known state

    def __getitem__(self, step):
        if step in self._skips:
            pytest.skip(self._skips[step])
        if step is self._failed_step:
            raise AssertionError(f"the step {step.__name__} failed") from self._error
        if self._failed_step and step not in self._records:
            pytest.fail(
                f"not reached: the step {self._failed_step.__name__} failed with {self._error!r}", pytrace=False
            )
        return self._records[step]
