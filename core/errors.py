"""The error type for problems that the user can fix."""


class DepthcueError(Exception):
    """A problem that the user can fix. The command line shows it without a traceback.

    Attributes:
        problem: What is wrong, with the value or file that caused it.
        fix: What the user should do about it.
    """

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem, fix)  # both are in args, so that the error can be pickled
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.problem}\n{self.fix}"


def first_line(error: BaseException) -> str:
    """Return the first line of an exception's message, or its type's name if it has none."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
