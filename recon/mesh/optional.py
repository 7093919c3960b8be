"""Libraries that not every installation has, and what to tell the user who lacks one."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from recon.errors import InputError

_TEXTURING = ("embreex", "xatlas"), "Run `pip install '.[texture]'` in recon's folder."
_WRITERS = {".3mf": (("lib3mf",), "Install it, or export an .stl."), ".glb": _TEXTURING, ".obj": _TEXTURING}


def import_open3d(purpose: str) -> Any:
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise InputError(
            f"{purpose} needs Open3D ({error}). Install it with `pip install '.[evaluate]'` in recon's folder; "
            "on Debian and Ubuntu it also needs the packages libgl1 and libusb-1.0-0."
        ) from error
    return open3d


def require_writer(output: Path) -> None:
    modules, remedy = _WRITERS.get(output.suffix.lower(), ((), ""))
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(f"Writing {output} needs {' and '.join(missing)}. {remedy}")
