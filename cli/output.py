"""What commands print. Results go to stdout. Progress, notes and errors go to stderr."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box, progress
from rich.console import Console
from rich.table import Table

from ..core.progress import Report, Status

if TYPE_CHECKING:
    from ..evaluation.reports.tables import Table as ScoreTable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]

SHOWN_METRICS = "abs_rel", "sq_rel", "rmse", "rmse_log", "delta1", "delta2"
_SECONDS_BETWEEN_LINES = 10


def is_first_process() -> bool:
    """Whether this process should print. Under torchrun, only the first one does."""
    return os.environ.get("RANK", "0") == "0"


def _console(*, stderr: bool) -> Console:
    # Without markup, a name such as "[red]" in a path stays text.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(text: str, style: str | None = None) -> None:
    """Print a note for the user to stderr. `style` is one of rich's, such as "yellow"."""
    _console(stderr=True).print(text, style=style)


def print_json(data: Any) -> None:
    """Print `data` to stdout as one JSON document."""
    typer.echo(json.dumps(data, indent=2, allow_nan=False))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table to stdout, with floats to three decimals. An empty header is left out."""
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    table.show_header = any(header)
    for row in rows:
        table.add_row(*map(_cell, row))
    console = _console(stderr=False)
    console.print(title, style="bold")
    # A long line may wrap, but a cell cut short would lose digits.
    console.width = console.measure(table, options=console.options.update_width(1000)).maximum
    console.print(table)


def check_format(form: str) -> None:
    """Raise an error if `form` is not a value of `--format`. Call it before any slow work."""
    from ..core.settings import look_up
    from ..evaluation.reports.tables import FORMATS

    look_up({"table": None, "json": None, **FORMATS}, form, "format")


def print_scores(table: ScoreTable, form: str) -> None:
    """Print scores as CSV, Markdown or LaTeX if `form` says so, and otherwise for the terminal."""
    from ..evaluation.reports.tables import FORMATS

    if form.lower() in FORMATS:
        return typer.echo(FORMATS[form.lower()](table), nl=False)
    print_table(table.caption, table.titles, [list(row.values()) for row in table.rows])


def print_records(title: str, records: Sequence[dict[str, Any]]) -> None:
    """Print dictionaries that have the same keys as a table, one to a row."""
    if records:
        print_table(title, list(records[0]), [list(record.values()) for record in records])


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{name}={each}" for name, each in value.items())
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


@contextmanager
def reporting() -> Iterator[Report]:
    """Yield the `report` callback that long jobs take.

    It draws progress bars on a terminal, and prints plain lines into a file or a pipe.
    """
    console = _console(stderr=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=20),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        console=console,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    current: progress.Task | None = None
    printed_at = 0.0

    def report(status: Status) -> None:
        nonlocal current, printed_at
        if status.total is None:
            console.print(status.text)
            return
        if current is None or current.description != status.text:
            if current is not None:
                bars.remove_task(current.id)
            bars.add_task(status.text, total=status.total, completed=status.done, detail="")
            current, printed_at = bars.tasks[-1], 0.0
        bars.update(current.id, completed=status.done, total=status.total)
        speed = current.speed or 0
        rate = f"{speed:.{1 if speed > 1 else 3}f} {status.unit}/s" if speed else ""
        detail = ", ".join(filter(None, [rate, status.detail]))
        bars.update(current.id, detail=detail)
        finished = status.done == status.total
        due = not console.is_terminal and time.monotonic() - printed_at > _SECONDS_BETWEEN_LINES
        if finished or due:
            left = f"{current.time_remaining:.0f} s left" if current.time_remaining else ""
            count = f"{status.text}: {status.done}/{status.total} {status.unit}"
            console.print(", ".join(filter(None, [count, detail, left])))
            printed_at = time.monotonic()
        if finished:
            bars.remove_task(current.id)
            current = None

    try:
        with bars if console.is_terminal else nullcontext():
            yield report
    except KeyboardInterrupt:
        console.print(
            "Stopped. Run the same command again: any work that it has saved is not repeated."
        )
        raise
