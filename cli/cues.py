"""`depthcue cues`."""

from typing import Annotated

from typer import Option, Typer

from .options import DatasetArgument, Scheduler, Workers
from .output import JsonFlag, print_json, print_records, reporting, say

app = Typer(help="Compute depth cues from RGB.", no_args_is_help=True)


@app.command()
def extract(
    dataset: DatasetArgument,
    cues: Annotated[str, Option(help="Letters, such as RLB. `cues list` shows them.")],
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="CUE.NAME=VALUE", help="Change a setting, such as R.patches=500."),
    ] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    json: JsonFlag = False,
) -> None:
    """Add cues to a data set. Only what is missing is computed, so run it again to resume."""
    from ..core.cluster import Cluster
    from ..core.settings import parse_assignments
    from ..cues.catalogue import configure_cues, describe_cue
    from ..cues.extraction import extract_cues

    wanted = configure_cues(cues, parse_assignments(changes or []))
    with reporting() as report:
        done = extract_cues(dataset, wanted, Cluster(scheduler, workers), report)
    if json:
        described = [describe_cue(cue) for cue in done.cues]
        print_json({"frames": done.frames, "computed": done.computed, "cues": described})
    else:
        letters = "".join(cue.letter for cue in done.cues)
        say(f"All {done.frames} frames have {letters}; {done.computed} were computed now.")


@app.command("list")
def list_cues(json: JsonFlag = False) -> None:
    """List the cues and their settings."""
    from ..cues.catalogue import CUES

    cues = [
        {"letter": c.letter, "name": c.name, "channels": c.channels, "settings": c().settings}
        for c in CUES
    ]
    if json:
        print_json(cues)
    else:
        print_records("Cues", cues)
