"""Score tables as CSV, Markdown and LaTeX. Names that users chose are escaped."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}
_LATEX |= {"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$"}


@dataclass(frozen=True)
class MeanStd:
    """A mean and a standard deviation over seeds."""

    mean: float
    deviation: float | None

    @classmethod
    def of(cls, values: Sequence[float | None]) -> MeanStd | None:
        """Summarise the values that are not None, or return None if there are none."""
        known = [each for each in values if each is not None]
        deviation = float(np.std(known, ddof=1)) if len(known) > 1 else None
        return cls(float(np.mean(known)), deviation) if known else None

    @property
    def rounded(self) -> str:
        return f"{self.mean:.{self._digits}f}"

    @property
    def _digits(self) -> int:
        return 3 if abs(self.mean) < 10 else 2 if abs(self.mean) < 100 else 0

    def __str__(self) -> str:
        deviation = "" if self.deviation is None else f" ± {self.deviation:.{self._digits}f}"
        return self.rounded + deviation


class _Score(NamedTuple):
    title: str
    arrow: str  # which way is better
    is_length: bool = False


# The field's two leading metrics come first.
SCORES = {
    "abs_rel": _Score("AbsRel", "↓"),
    "delta1": _Score("δ1", "↑"),
    "rmse": _Score("RMSE", "↓", is_length=True),
    "rmse_log": _Score("RMSE log", "↓"),
    "sq_rel": _Score("SqRel", "↓", is_length=True),
    "delta_half": _Score("δ0.5", "↑"),
    "delta2": _Score("δ2", "↑"),
    "delta3": _Score("δ3", "↑"),
}
_SCORES = SCORES | {"exp": _Score("exp", "↑")}


@dataclass(frozen=True)
class Table:
    """A table of scores. Every row maps the same keys to text, numbers or `MeanStd` values."""

    caption: str
    rows: Sequence[dict[str, object]]
    in_metres: bool = True  # otherwise lengths are in units of each frame's median depth

    @property
    def titles(self) -> list[str]:
        """The column titles, with units and an arrow that shows which direction is better."""

        def title(score: _Score) -> str:
            unit = " (m)" if self.in_metres else " (medians)"
            return f"{score.title}{unit * score.is_length} {score.arrow}"

        return [title(_SCORES[key]) if key in _SCORES else key for key in self.rows[0]]

    def is_best(self, key: str, cell: object) -> bool:
        """Whether the cell is the best of its column. Values that tie after rounding all count."""
        rivals = [each for row in self.rows if isinstance(each := row[key], MeanStd)]
        if not (key in SCORES and isinstance(cell, MeanStd) and len(rivals) > 1):
            return False
        best = (max if SCORES[key].arrow == "↑" else min)(rivals, key=lambda each: each.mean)
        return cell.rounded == best.rounded

    def cells(self, escaped: Callable[[str], str], bold: str) -> list[list[str]]:
        """Format the rows as text. The best cells replace the %s in the template `bold`."""

        def text(key: str, cell: object) -> str:
            plain = "" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else str(cell)
            return (bold if self.is_best(key, cell) else "%s") % escaped(" ".join(plain.split()))

        return [[text(*each) for each in row.items()] for row in self.rows]


def _csv(table: Table) -> str:
    """Standard deviations get their own columns, so that every score stays a number."""

    def safe(cell: object) -> object:
        if isinstance(cell, MeanStd):
            return cell.mean
        is_formula = isinstance(cell, str) and re.match(r"\s*[=+@-]", cell)
        return f"'{cell}" if is_formula else cell

    keys, file = list(table.rows[0]), io.StringIO()
    averaged = [key for key in keys if any(isinstance(row[key], MeanStd) for row in table.rows)]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*keys, *(f"{key}_deviation" for key in averaged), "best_in", "unit", "method"])
    for row in table.rows:
        deviations = (getattr(row[key], "deviation", None) for key in averaged)
        best = " ".join(key for key in keys if table.is_best(key, row[key]))
        unit = "m" if table.in_metres else "medians"
        writer.writerow([*map(safe, row.values()), *deviations, best, unit, safe(table.caption)])
    return file.getvalue()


def _markdown(table: Table) -> str:
    def safe(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", text)

    rows = [list(map(safe, table.titles)), *table.cells(safe, "**%s**")]
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|-" * len(rows[0]) + "|", *body, "", safe(table.caption), ""])


def _latex(table: Table) -> str:
    def safe(text: str) -> str:
        return re.sub(r"δ([\d.]*)", r"$\\delta_{\1}$", text.translate(str.maketrans(_LATEX)))

    rows = [list(map(safe, table.titles)), *table.cells(safe, r"\textbf{%s}")]
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    opening = [
        r"\begin{table}",
        rf"\caption{{{safe(table.caption)}}}",
        rf"\begin{{tabular}}{{l{'c' * (len(rows[0]) - 1)}}}",
    ]
    return "\n".join([*opening, header, r"\hline", *body, r"\end{tabular}", r"\end{table}", ""])


FORMATS: dict[str, Callable[[Table], str]] = {"csv": _csv, "markdown": _markdown, "latex": _latex}
