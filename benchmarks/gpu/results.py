"""What a check found."""

from collections.abc import Iterator
from typing import Literal, NamedTuple


class Result(NamedTuple):
    name: str
    status: Literal["pass", "fail", "skipped"]
    evidence: str


Results = Iterator[Result]


def verdict(name: str, passed: bool, evidence: str) -> Result:
    return Result(name, "pass" if passed else "fail", evidence)


def skipped(name: str, reason: str) -> Result:
    return Result(name, "skipped", reason)
