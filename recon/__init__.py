"""Photos of an object to an accurate, printable mesh. The Python API is in docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recon.errors import InputError, ReconstructionError

if TYPE_CHECKING:
    from recon.api import (
        Capture,
        Event,
        ExportReport,
        Measured,
        Meshed,
        Run,
        Validated,
        load_capture,
        open_run,
        reconstruct,
    )

__version__ = "0.1.0"
__all__ = [
    "Capture",
    "Event",
    "ExportReport",
    "InputError",
    "Measured",
    "Meshed",
    "ReconstructionError",
    "Run",
    "Validated",
    "load_capture",
    "open_run",
    "reconstruct",
]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, because torch takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module 'recon' has no attribute '{name}'")
    return getattr(import_module("recon.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
