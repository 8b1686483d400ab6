"""The error that users are meant to see."""


class DepthcueError(Exception):
    """A problem that the user can mend. The CLI shows it without a traceback."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem, fix)  # both in args, so that it survives the trip from a worker
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.problem}\n{self.fix}"


def first_line(error: BaseException) -> str:
    """Of a library's message, which may be long or empty."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
