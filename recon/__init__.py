"""Photos of an object to an accurate, printable mesh. The Python API is in docs/python.md."""

import os
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from recon.errors import InputError, ReconstructionError

if TYPE_CHECKING:
    from recon.api import (
        Batch,
        Camera,
        Capture,
        Event,
        ExportReport,
        Guide,
        Measured,
        Meshed,
        Picture,
        Rays,
        Rendering,
        Run,
        Samples,
        Validated,
        Verdict,
        load_capture,
        open_run,
        reconstruct,
    )

__version__ = "0.1.0"
__all__ = [
    "Batch",
    "Camera",
    "Capture",
    "Event",
    "ExportReport",
    "Guide",
    "InputError",
    "Measured",
    "Meshed",
    "Picture",
    "Rays",
    "ReconstructionError",
    "Rendering",
    "Run",
    "Samples",
    "Validated",
    "Verdict",
    "load_capture",
    "open_run",
    "reconstruct",
]

# Numba refuses kernels that it can cache nowhere, as in a container with a read-only package and no home.
_CACHES = (Path(__file__).parent, os.environ.get("XDG_CACHE_HOME", "~/.cache"), "~")
if not os.environ.get("NUMBA_CACHE_DIR") and not any(os.access(os.path.expanduser(at), os.W_OK) for at in _CACHES):  # noqa: PTH111
    _scratch = TemporaryDirectory(prefix="recon-")
    os.environ["NUMBA_CACHE_DIR"] = _scratch.name


def __getattr__(name: str) -> Any:
    """The API is imported on first use, because torch takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module 'recon' has no attribute '{name}'")
    return getattr(import_module("recon.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
