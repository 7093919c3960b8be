"""Telling whether what an experiment folder holds was made from the same input."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from recon.errors import InputError

_GLIMPSE = 16384  # bytes at each end of a file


def fingerprint(files: Iterable[Path], *details: object) -> str:
    """Unchanged by moving or copying the files."""
    digest = hashlib.sha256(repr(details).encode())
    for path in files:
        try:
            with path.open("rb") as file:
                head, size = file.read(_GLIMPSE), file.seek(0, 2)
                file.seek(max(0, size - _GLIMPSE))
                digest.update(repr((path.name, size)).encode() + head + file.read())
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Check that it is there, and its permissions."
            ) from error
    return digest.hexdigest()


def is_current(folder: Path, key: str) -> bool:
    return (folder / f".{key}").exists()


def mark_current(folder: Path, key: str | None) -> None:
    """Call with None before changing the folder, and with the key once it is complete."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("." + "[0-9a-f]" * 64):
        stale.unlink()
    if key:
        (folder / f".{key}").touch()
