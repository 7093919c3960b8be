"""The errors that a user can act on."""

from typing import Any


class InputError(Exception):
    """Bad input or settings. The message names the file, the cause and the remedy; the command exits with 2."""


class ReconstructionError(Exception):
    """A run that gave no usable result. The message names the likely causes; the command exits with 1."""


def require_ranges(settings: Any, section: str, **ranges: tuple[float, float]) -> None:
    """Refuse settings whose named fields, or their items, are outside closed ranges. None is always allowed."""
    for name, (least, most) in ranges.items():
        value = getattr(settings, name)
        items = value if isinstance(value, tuple) else () if value is None else (value,)
        if not all(least <= item <= most for item in items):
            shown = list(value) if isinstance(value, tuple) else value
            raise InputError(f"{section}.{name} is {shown}. Give from {least:g} to {most:g}.")
