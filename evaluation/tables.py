"""A table as text for other programs, in which users' names stay text."""

import csv
import io
import re
from collections.abc import Callable, Sequence

Rows = Sequence[Sequence[object]]  # the header comes first

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


def _text(cell: object) -> str:
    return (
        ""
        if cell is None
        else f"{cell:.3f}"
        if isinstance(cell, float)
        else " ".join(str(cell).split())
    )


def _csv(caption: str, rows: Rows) -> str:
    def safe(cell: object) -> object:  # a spreadsheet would run it as a formula
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+@-]", cell) else cell

    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(
        [*map(safe, row), caption if number else "method"] for number, row in enumerate(rows)
    )
    return file.getvalue()


def _markdown(caption: str, rows: Rows) -> str:
    def safe(cell: object) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", _text(cell))

    header, *body = (f"| {' | '.join(map(safe, row))} |" for row in rows)
    return "\n".join([header, "|-" * len(rows[0]) + "|", *body, "", safe(caption), ""])


def _latex(caption: str, rows: Rows) -> str:
    def safe(cell: object) -> str:
        return _text(cell).translate(str.maketrans(_LATEX))

    header, *body = (" & ".join(map(safe, row)) + r" \\" for row in rows)
    opening = [
        r"\begin{table}",
        rf"\caption{{{safe(caption)}}}",
        rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}",
    ]
    return "\n".join([*opening, header, r"\hline", *body, r"\end{tabular}", r"\end{table}", ""])


FORMATS: dict[str, Callable[[str, Rows], str]] = {
    "csv": _csv,
    "markdown": _markdown,
    "latex": _latex,
}
