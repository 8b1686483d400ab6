"""Settings are frozen dataclasses. This builds them from what users type and files hold."""

from collections.abc import Iterable, Mapping
from dataclasses import Field, field, fields
from typing import Any

from pydantic import TypeAdapter, ValidationError

from .errors import DepthcueError


def setting[Value](default: Value, help_text: str) -> Value:
    """A field of a settings class, with the line of help that `depthcue settings` shows."""
    return field(default=default, doc=help_text)


def newer_setting[Value](default: Value, help_text: str, *, before: Value) -> Value:
    """A setting whose default or presets differ from how things were `before` it existed."""
    return field(default=default, doc=help_text, metadata={"before": before})


def legacy_defaults(declared: Iterable[Field[Any]]) -> dict[str, Any]:
    """What a stored description means by leaving out the newer of these settings."""
    return {each.name: each.metadata["before"] for each in declared if "before" in each.metadata}


def restore_settings[Settings](kind: type[Settings], stored: Mapping[str, Any]) -> Settings:
    """As `build_settings`, but from a run's file, which may be older than some of the settings."""
    return build_settings(kind, {**legacy_defaults(fields(kind)), **stored})  # type: ignore[arg-type]


def settings_of(part: Any) -> dict[str, Any]:
    """As plain data, which `build_settings` takes."""
    return {each.name: getattr(part, each.name) for each in fields(part) if not each.kw_only}


def build_settings[Settings](kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Settings of that kind, with each value converted to its field's type and checked."""
    known = [each.name for each in fields(kind) if not each.kw_only]  # type: ignore[arg-type]
    if unknown := sorted(values.keys() - known):
        raise DepthcueError(
            f"There is no setting {unknown[0]!r}.", f"Choose from: {', '.join(known) or 'none'}."
        )
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise DepthcueError(
            f"{error['input']!r} will not do for the setting {error['loc'][0]}.", f"{error['msg']}."
        ) from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`["batch-size=4", "crop=none"]` as a dictionary that `build_settings` takes."""
    values = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise DepthcueError(f"{assignment!r} sets nothing.", "Write it as NAME=VALUE.")
        values[name] = value
    return normalise_settings(values)


def normalise_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Names as fields spell them, and the word "none" as None."""
    return {
        name.lower().replace("-", "_"): None if str(value).lower() == "none" else value
        for name, value in values.items()
    }


def look_up[Settings](table: Mapping[str, Settings], name: str, what: str) -> Settings:
    if name.lower() not in table:
        raise DepthcueError(f"There is no {what} {name!r}.", f"Choose from: {', '.join(table)}.")
    return table[name.lower()]
