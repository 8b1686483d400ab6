"""Checking an engine without recording, and saving or replaying a report of that check."""

import json
import platform
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from ..core.errors import DepthcueError
from ..core.files import atomic_write, require_file
from ..core.progress import Report, Status, silent
from .checks.preflight import Finding, preflight
from .conditions import Appearances, ConditionSwitch
from .planning.passes import conditions_of, list_passes
from .planning.plan import Plan
from .planning.plan_file import build_plan
from .rig import open_rigs
from .unrealcv import Address, Listener
from .unrealcv.transcript import Transcript, replay_server

_FORMAT = 1
_SUMMARY = "report.json"
_LONGEST_SIDE = 640  # pixels; a report must be small enough to send
_MAX_BYTES = 10**9  # unpacked


def check(
    plan: Plan,
    engines: Sequence[Address] = (),
    report: Report = silent,
    report_file: Path | None = None,
) -> list[Finding]:
    """Check that each engine's images and depth are correct, without storing any frames.

    Args:
        plan: Gives the camera, the paths and the conditions to try.
        engines: Addresses such as "127.0.0.1:9000". Without any, the built-in city is checked.
        report: Receives the progress.
        report_file: A new ZIP file to save every command and reply in, even if a check fails.
            `replay` reads it.

    Returns:
        The outcome of each check on each engine.

    Raises:
        DepthcueError: At the first check that fails and is not waived.
    """
    findings: list[Finding] = []
    transcripts: list[Transcript] = []

    def listen() -> Listener | None:
        transcripts.append(Transcript())
        return transcripts[-1].record if report_file else None

    if report_file:
        if report_file.exists():
            raise DepthcueError(
                f"{report_file} exists already.", "Choose another name for --report."
            )
        plan = _with_small_images(plan)
    appearances: Appearances = {}
    conditions = conditions_of(list_passes(plan))
    failure = None
    try:
        with open_rigs(plan, engines, report, listen) as rigs:
            for rig in rigs:
                findings.extend(preflight(rig, ConditionSwitch(rig, appearances), conditions))
    except BaseException as error:
        failure = str(error) if isinstance(error, DepthcueError) else repr(error)
        raise
    finally:
        if report_file:
            _write_report(report_file, plan, findings, failure, transcripts)
            report(Status(f"Wrote {report_file} ({report_file.stat().st_size / 1e6:.1f} MB)."))
    return findings


def replay(report_file: Path) -> list[Finding]:
    """Run the checks against the replies saved in a report. Returns or raises like `check`."""
    require_file(report_file)
    with ExitStack() as stack:
        try:
            with zipfile.ZipFile(report_file) as archive:
                if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                    raise ValueError(f"it unpacks to more than {_MAX_BYTES:,} bytes")
                files = {name: archive.read(name) for name in archive.namelist()}
            summary = json.loads(files[_SUMMARY])
            if summary["format"] != _FORMAT:
                raise ValueError(f"its format is {summary['format']}, and not {_FORMAT}")
            plan = build_plan({**summary["plan"], "wait": 0}, f"The plan in {report_file}")
            logs = [map(json.loads, files[name].splitlines()) for name in summary["transcripts"]]
            engines = [stack.enter_context(replay_server(list(log), files)) for log in logs]
        except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
            raise DepthcueError(
                f"{report_file} is not a report that can be replayed: {error}.",
                "Write one with `depthcue capture check --report FILE`.",
            ) from None
        return check(plan, engines)


def _with_small_images(plan: Plan) -> Plan:
    scale = min(1, _LONGEST_SIDE / max(plan.camera.size))
    height, width = (max(32, round(side * scale)) for side in plan.camera.size)
    camera = plan.camera.model_copy(update={"height": height, "width": width})
    return plan.model_copy(update={"camera": camera})


def _write_report(
    file: Path,
    plan: Plan,
    findings: list[Finding],
    failure: str | None,
    transcripts: list[Transcript],
) -> None:
    logs = {f"engine-{number}.jsonl": each for number, each in enumerate(transcripts, start=1)}
    summary = {
        "format": _FORMAT,
        "failure": failure,
        "findings": [asdict(finding) for finding in findings],
        "versions": {
            "system": platform.platform(),
            "python": platform.python_version(),
            **{name: version(name) for name in ("depthcue", "numpy", "unrealcv")},
        },
        "transcripts": list(logs),
        "plan": plan.model_dump(mode="json"),
    }
    with (
        atomic_write(file) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(_SUMMARY, json.dumps(summary, indent=2))
        captures = {name: data for each in transcripts for name, data in each.files().items()}
        for name, each in logs.items():
            archive.writestr(name, "".join(f"{json.dumps(line)}\n" for line in each.exchanges))
        for name, data in captures.items():
            archive.writestr(name, data)
