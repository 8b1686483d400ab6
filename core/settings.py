"""Settings are frozen dataclasses. This module builds them from command lines and files."""

from collections.abc import Iterable, Mapping
from dataclasses import Field, field, fields
from typing import Any

from pydantic import TypeAdapter, ValidationError

from .errors import DepthcueError


def setting[Value](default: Value, help_text: str) -> Value:
    """Declare a field of a settings class, with the help that `depthcue settings` shows."""
    return field(default=default, doc=help_text)


def newer_setting[Value](default: Value, help_text: str, *, before: Value) -> Value:
    """Declare a field that older runs did not store. They are loaded with the value `before`."""
    return field(default=default, doc=help_text, metadata={"before": before})


def legacy_defaults(declared: Iterable[Field[Any]]) -> dict[str, Any]:
    """Return the `before` value of each of these fields that is a `newer_setting`."""
    return {each.name: each.metadata["before"] for each in declared if "before" in each.metadata}


def restore_settings[Settings](kind: type[Settings], stored: Mapping[str, Any]) -> Settings:
    """Like `build_settings`, for a stored run that may be older than some of the settings."""
    return build_settings(kind, {**legacy_defaults(fields(kind)), **stored})  # type: ignore[arg-type]


def settings_of(part: Any) -> dict[str, Any]:
    """Return a dataclass's settings as a dictionary that `build_settings` accepts."""
    return {each.name: getattr(part, each.name) for each in fields(part) if not each.kw_only}


def build_settings[Settings](kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Make the dataclass `kind` from `values`, converting and validating each of them."""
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
            f"{error['input']!r} is not a valid value for the setting {error['loc'][0]}.",
            f"{error['msg']}.",
        ) from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `["batch-size=4", "crop=none"]` into a dictionary for `build_settings`."""
    values = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise DepthcueError(
                f"{assignment!r} does not give a value to a setting.", "Write it as NAME=VALUE."
            )
        values[name] = value
    return normalise_settings(values)


def normalise_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Spell names as fields do (`Batch-Size` becomes `batch_size`), and turn "none" into None."""
    return {
        name.lower().replace("-", "_"): None if str(value).lower() == "none" else value
        for name, value in values.items()
    }


def look_up[Settings](table: Mapping[str, Settings], name: str, what: str) -> Settings:
    """Find `name` in a table with lower-case keys, or raise an error that lists the choices.

    `what` says what the table holds, as in "protocol".
    """
    if name.lower() not in table:
        raise DepthcueError(f"There is no {what} {name!r}.", f"Choose from: {', '.join(table)}.")
    return table[name.lower()]
