"""Errors that end a command with a message instead of a traceback."""


class BadInput(Exception):
    """Exit code 2. The message names the file, the field and the remedy."""


class Failed(Exception):
    """Exit code 1."""


class Interrupted(Exception):
    """Exit code 130. The message says how to carry on."""


class Unmet(Exception):
    """Exit code 4. The message says which requirement was not shown, and why."""
