"""`depthcue doctor`."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from .output import JsonFlag, print_json, print_table, say


def doctor(
    engine: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Also test the connection to this UnrealCV server."),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Check the installed versions, the device, the pretrained models and an engine."""
    from ..workflows.doctor import run_checks

    checks = list(run_checks(engine))
    if json:
        print_json([asdict(each) for each in checks])
        return
    print_table(
        "This machine",
        ["subject", "found"],
        [(c.subject, "PROBLEM" if c.fix else c.found) for c in checks],
    )
    for each in checks:
        if each.fix:
            say(f"{each.found}\n{each.fix}", "yellow")
