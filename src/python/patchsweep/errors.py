"""The exceptions that the package raises. Where a program failed, the message is the program's own."""


class Error(Exception):
    """Any failure that patchsweep reports."""


class InputError(Error, ValueError):
    """The input is at fault. The message names the place, the cause and the fix."""


class RunFailed(Error):
    """A program failed, or some of a run's work was set aside. What had finished is saved."""


class Stopped(Error):
    """A run was told to stop while it had work left. The same call goes on from where it was."""


class Damaged(Error):
    """A file of results is not as it was written."""


class ProgramNotFound(Error):
    """The call needs a program that is not installed."""
