"""Reading a plan from TOML, with errors that name the key at fault."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ...core.errors import DepthcueError
from ...core.text import read_toml
from .plan import Plan


def load_plan(file: Path) -> Plan:
    """Read and validate a plan from a TOML file."""
    if not file.is_file():
        raise DepthcueError(
            f"There is no plan at {file}.", f"Write one with `depthcue capture plan {file}`."
        )
    return build_plan(read_toml(file), source=str(file))


def build_plan(data: dict[str, Any], source: str = "The plan") -> Plan:
    """Validate a plan that is given as a dictionary. `source` names it in error messages."""
    try:
        return Plan.model_validate(data)
    except ValidationError as error:
        # A list that is too short only because its entries are wrong is not a fault of its own.
        faults = [fault for fault in error.errors() if fault["type"] != "too_short"]
        lines = [f"\n  {_describe(fault)}" for fault in (faults or error.errors())[:5]]
        raise DepthcueError(
            f"{source} cannot be used:{''.join(lines)}",
            "Correct the plan. docs/capture.md lists its keys.",
        ) from None


def _describe(fault: Any) -> str:
    where = " ".join(f"#{key + 1}" if isinstance(key, int) else key for key in fault["loc"])
    what = fault["msg"].removeprefix("Value error, ").replace("Tuple", "The list")
    if fault["type"] == "extra_forbidden":
        above = fault["loc"][-1] in Plan.model_fields
        what = "this key belongs above the first [section]" if above else "there is no such key"
    elif isinstance(fault["input"], str | float | int):
        what += f" (it is {fault['input']!r:.60})"
    return f"{where}: {what}" if where else what
