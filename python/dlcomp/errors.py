"""The errors that dlcomp raises."""


class DlcompError(Exception):
    """Base of every error that bad input can cause: names the place, the cause and a way out."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return self.message if self.hint is None else f"{self.message}\nhint: {self.hint}"


class CompilerFault(DlcompError):
    """The compiler, or a pass loaded into it, broke down on input that it had accepted."""


class ScheduleError(DlcompError):
    """A step of a schedule, or a loop of a script, could change the answer or does not apply."""


class NotAModel(DlcompError):
    """A file is empty, damaged or of another format."""


class RunTimeout(DlcompError):
    """A run took longer than its caller allowed."""


def require(condition: bool, message: str) -> None:
    """For what is known at compile time, such as attributes and ranks."""
    if not condition:
        raise DlcompError(message)
