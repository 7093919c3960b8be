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
        compare_runs,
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
    "compare_runs",
    "load_capture",
    "open_run",
    "reconstruct",
]

# Idle threads spin for milliseconds, on cores that the thread which they wait for may need. These let them sleep after
# some 20 microseconds, which still bridges most gaps within a step. Each library reads its own when it is loaded.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # GNU's OpenMP, which torch and Numba use on Linux
    os.environ.setdefault("KMP_BLOCKTIME", "0")  # LLVM's and Intel's, which counts in whole milliseconds
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "17")  # the logarithm of a number of cycles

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
