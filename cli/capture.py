"""`depthcue capture`: plan, check and record."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from .output import JsonFlag, print_json, print_table, reporting, say

app = typer.Typer(
    help="Record RGB and depth from Unreal Engine or the built-in city.", no_args_is_help=True
)

PlanOption = Annotated[
    Path | None,
    typer.Option(
        "--plan", help="The plan file. The default is a small plan for the built-in city."
    ),
]
EnginesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--engine",
        metavar="HOST:PORT",
        help="The address of an UnrealCV server, or unix:PATH. Repeat it to use several "
        "engines. The default is the built-in city.",
    ),
]


@app.command()
def plan(
    file: Annotated[
        Path, typer.Argument(help="The plan file, which is created if it does not exist.")
    ],
    preset: Annotated[
        str | None,
        typer.Option(help="The preset for a new file: starter (the default), street or thesis."),
    ] = None,
    level: Annotated[
        str | None,
        typer.Option(
            help="The kind of level for a new file: city (built in), plain or city-sample."
        ),
    ] = None,
    walk: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Add a path with this name by walking it in the level."),
    ] = None,
    split: Annotated[
        str, typer.Option(help="The split of the walked path: train, val or test.")
    ] = "train",
    engine: Annotated[
        str,
        typer.Option(
            metavar="HOST:PORT", help="The UnrealCV server of the level that you walk in."
        ),
    ] = "127.0.0.1:9000",
    json: JsonFlag = False,
) -> None:
    """Create a capture plan or add a path to it, estimate its time and disk space, and draw it."""
    from ..capture import load_plan, presets, walking
    from ..capture.planning import overview
    from ..core.files import write_file
    from ..core.images import write_png

    is_new = not file.exists()
    level_name = level or ("plain" if walk else "city")
    text = presets.plan_text(preset or "starter", level_name, with_paths=not walk)
    if not is_new and (preset or level):
        presets.refuse_another_plan(file, text)
    if walk:
        with reporting() as report:
            walking.walk_path(file, text, walk, split, engine, report)
    elif is_new:
        write_file(file, text)
    if is_new:
        say(f"Wrote {file}.")
    chosen = load_plan(file)
    cost, map_file = overview.estimate(chosen), file.with_suffix(".map.png")
    write_png(map_file, overview.draw_map(chosen))
    if json:
        print_json({**asdict(cost), "map": str(map_file)})
        return
    rows = [
        (
            p.name,
            p.split,
            p.metres,
            p.frames,
            ", ".join(f"{n} {c}" for c, n in p.conditions.items()),
        )
        for p in cost.paths
    ]
    print_table(str(file), ["path", "split", "metres", "frames", "passes"], rows)
    say(
        f"The plan has {cost.frames:,} frames and needs up to {cost.gigabytes:,.1f} GB. Its map "
        f"is in {map_file}."
    )
    say(
        f"Recording takes roughly {cost.unreal_minutes:,.0f} min on one Unreal engine, or "
        f"{cost.city_minutes:,.0f} min in the built-in city."
    )


@app.command()
def check(
    plan: PlanOption = None,
    engines: EnginesOption = None,
    report_file: Annotated[
        Path | None,
        typer.Option(
            "--report",
            metavar="FILE",
            help="Also save every command and reply in a ZIP file, for a bug report.",
        ),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Check that an engine's images and depth are correct, and that the plan's conditions work."""
    from .. import capture

    chosen = capture.load_plan(plan) if plan else capture.city_plan()
    with reporting() as report:
        findings = capture.check(chosen, engines or (), report, report_file)
    if json:
        print_json([asdict(finding) for finding in findings])
        return
    for engine in dict.fromkeys(finding.engine for finding in findings):
        rows = [(f.check, f.outcome, f.detail) for f in findings if f.engine == engine]
        print_table(engine, ["check", "outcome", "detail"], rows)


@app.command()
def run(
    dataset: Annotated[str, typer.Argument(help="The data set to create or resume.")],
    plan: PlanOption = None,
    engines: EnginesOption = None,
    json: JsonFlag = False,
) -> None:
    """Check the engine, then record a plan. If it is interrupted, run it again to resume."""
    from .. import capture

    chosen = capture.load_plan(plan) if plan else capture.city_plan()
    with reporting() as report:
        summary = capture.record(chosen, dataset, engines or (), report)
    if json:
        print_json(asdict(summary))
        return
    print_table(f"{summary.dataset}: {summary.level}", ["split", "frames"], summary.splits.items())
    say(f"This run recorded {summary.recorded:,} frames in {summary.seconds:.0f} s.")
    if summary.retaken:
        say(
            f"{summary.retaken:,} frames were taken again because their image and depth seemed to "
            f"disagree, and {summary.rejected or 'none'} of those had to be left out."
        )
    if summary.left_out:
        reasons = "they were inside a wall, showed nothing, or had wrong depth"
        say(f"{summary.left_out:,} frames were left out because {reasons}.", "yellow")


@app.command()
def serve(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The TCP port. With 0, any free port is used.")
    ] = 9000,
    host: Annotated[
        str, typer.Option(help="The address to listen on. The server has no password.")
    ] = "127.0.0.1",
    seed: Annotated[
        int, typer.Option(min=0, help="The random seed. Each one builds a different city.")
    ] = 0,
    tick_rate: Annotated[
        float | None,
        typer.Option(min=1, help="Simulate a game that runs at this many frames per second."),
    ] = None,
) -> None:
    """Run the built-in city as an UnrealCV server, until you press Ctrl-C."""
    from ..capture.city import CityServer

    server = CityServer(seed=seed, host=host, port=port, tick_rate=tick_rate)
    say("The built-in city listens at {}:{}. Ctrl-C stops it.".format(*server.address))
    server.serve_forever()
