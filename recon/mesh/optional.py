"""Libraries that are installed as extras, and what to tell the user who lacks one."""

from importlib.util import find_spec
from typing import Any

from recon.errors import InputError


def import_open3d(purpose: str) -> Any:
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise InputError(
            f"{purpose} needs Open3D ({error}). Install it with `pip install '.[evaluate]'` in recon's folder; "
            "on Debian and Ubuntu it also needs the packages libgl1 and libusb-1.0-0."
        ) from error
    return open3d


def require_texturing() -> None:
    if missing := [name for name in ("embreex", "xatlas") if find_spec(name) is None]:
        raise InputError(f"GLB and OBJ need {' and '.join(missing)}. Run `pip install '.[texture]'` in recon's folder.")
