"""Files of plain tensors, numbers and text, which are written atomically and load without running any code."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from recon.files import atomic_path


def write_archive(stored: dict[str, Any], path: Path) -> None:
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        try:
            torch.save(stored, file)
        except RuntimeError as error:
            # After a failed write torch fails again, in closing the archive, which hides the cause.
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def read_archive(path: Path | str) -> Any:
    """Damaged bytes raise errors of a dozen types."""
    # torch.load does not verify the archive's checksums.
    with zipfile.ZipFile(path) as archive:
        if archive.testzip() is not None:
            raise zipfile.BadZipFile("a checksum is wrong")
    return torch.load(path, map_location="cpu", weights_only=True)
