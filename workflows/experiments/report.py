"""An experiment as one HTML page that needs no other file."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2

from ...core.files import refuse_existing, write_file
from .figures import figures
from .results import Results, read_results
from .running import GALLERY_FILE

REPORT_FILE = "report.html"


def write_report(experiment: Path, page: Path | None = None, overwrite: bool = False) -> Path:
    """Write the report to `page` and return its path. By default it replaces the last report."""
    refuse_existing(*filter(None, [page]), overwrite=overwrite)
    results, page = read_results(experiment), page or experiment / REPORT_FILE
    source = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        source
    )
    pictures = {
        results.name(arm): next(iter(results.runs[arm.label].values())).folder / GALLERY_FILE
        for arm in results.arms
    }
    text = template.render(
        grid=results.grid,
        caption=results.caption,
        trivial_baseline=results.trivial_baseline,
        finished=sum(map(len, results.runs.values())),
        table=results.table(),
        rows=[(results.row(arm), results.grid.published.get(arm.label)) for arm in results.arms],
        matrices=_data_matrices(results),
        figures=[(caption, _embedded(svg, "svg+xml")) for caption, svg in figures(results)],
        galleries={name: _embedded(path.read_bytes(), "jpeg") for name, path in pictures.items()},
    )
    write_file(page, text)
    return page


def _data_matrices(results: Results) -> list[dict[str, Any]]:
    """The thesis's table 5: exp of each share of the data with cues, over each share without."""
    families: dict[tuple[str, str, str], list[Any]] = {}
    for arm in results.arms:
        families.setdefault((arm.model, arm.inputs, arm.note), []).append(arm)
    published, matrices = results.grid.published, []
    for (_, inputs, _), arms in families.items():
        bases = [
            base for arm in arms if (base := results.grid.baseline_of(arm)) in results.arms and base
        ]
        if len(arms) > 1 and bases and inputs != results.grid.baseline:
            rows = {
                results.name(base): [
                    (
                        results.gain(arm, base),
                        published.get(f"exp over {base.label}", {}).get(f"{arm.data:g}"),
                    )
                    for arm in arms
                ]
                for base in bases
            }
            matrices.append({"columns": [results.name(arm) for arm in arms], "rows": rows})
    return matrices


def _embedded(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(data).decode()}"
