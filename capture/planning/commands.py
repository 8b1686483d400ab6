"""Parsing a plan's engine commands for their ranges, fog density and exposure settings."""

import re
from collections.abc import Callable, Sequence
from itertools import count

Span = tuple[float, float]

_NUMBER = r"[-+]?(?:\d{1,9}(?:\.\d{1,30})?|\.\d{1,30})"
_RANGE = re.compile(rf"\[ ?({_NUMBER}) ?, ?({_NUMBER}) ?]")
_FOG = re.compile(r"(vbp \S+ SetFogDensity) (.+)")


def check_ranges(command: str) -> None:
    """Raise ValueError if a command has a range that is not written as `[low, high]`."""
    normalised = " ".join(command.split())
    is_reversed = any(float(low) > float(high) for low, high in _RANGE.findall(normalised))
    if is_reversed or re.search(r" \[", _RANGE.sub("", normalised)):
        raise ValueError("a range in a command is [low, high], with the lower number first")


def have_ranges(commands: Sequence[str]) -> bool:
    return any(_RANGE.search(text) for text in commands)


def fill_ranges(commands: Sequence[str], choose: Callable[[Span, int], float]) -> list[str]:
    """Replace each `[low, high]` in the commands with `choose((low, high), its_index)`."""
    numbers = count()

    def chosen(span: re.Match[str]) -> str:
        return f"{choose((float(span[1]), float(span[2])), next(numbers)):.4f}"

    return [_RANGE.sub(chosen, text) for text in commands]


def fog_commands(commands: Sequence[str]) -> list[str]:
    return [text for text in commands if _FOG.fullmatch(text)]


def fog_density(commands: Sequence[str]) -> float | None:
    """Return the last fog density that the commands set, if it is a single number."""
    last = [text.split(maxsplit=3)[3] for text in fog_commands(commands)][-1:]
    return float(last[0]) if last and re.fullmatch(_NUMBER, last[0]) else None


def with_fog_density(commands: Sequence[str], density: float | None) -> list[str]:
    """The commands with another density; None leaves them as they are."""
    if density is None:
        return list(commands)
    return [_FOG.sub(rf"\1 {density:.6f}", text) for text in commands]


def needs_metering(commands: Sequence[str]) -> bool:
    """Whether the commands turn automatic exposure off without setting an exposure bias."""
    text = "\n".join(commands)
    is_fixed = re.search(r"/auto_brightness (\S+) \1$|/exposure_method manual$", text, re.M)
    return bool(is_fixed) and "/exposure_bias " not in text
