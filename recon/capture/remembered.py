"""Telling whether what an experiment folder holds was made by recon, and from the same input."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from recon.capture.listing import entries, some_of
from recon.errors import InputError

MARKER, PICTURE_NAME, FINDINGS_NAME, MASKS_NAME = ".recon", "cameras.png", "placement.json", "masks"
CACHE_NAMES = ("sparse", "frames", MASKS_NAME, PICTURE_NAME, FINDINGS_NAME)  # all that loading a case writes


def fingerprint(files: Iterable[Path], *details: object, named: bool = True) -> str:
    """Unchanged by moving or copying the files, and by renaming them unless they are `named`.

    Runs store it, so with other details, or another digest, their poses and checkpoints would pass for stale.
    """
    digest = hashlib.sha256(repr(details).encode())
    for path in files:
        try:
            with path.open("rb") as file:
                digest.update(repr(path.name * named).encode() + hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(
                f"{path} cannot be read: {error.strerror}. Check that it is there, and its permissions."
            ) from error
    return digest.hexdigest()


def adopt(folder: Path, names: Iterable[str]) -> None:
    """Marks the folder as one in which recon may replace `names`. Refuses one in which they are someone else's."""
    if (folder / MARKER).exists():
        return
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(
            f"{folder} is not a run's folder, and a run would replace its {some_of(taken)}. "
            "Choose another --base_exp_dir."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()


def is_current(folder: Path, key: str) -> bool:
    return (folder / f".{key}").exists()


def mark_current(folder: Path, key: str | None) -> None:
    """Call with None before changing the folder, and with the key once it is complete."""
    marks = list(folder.glob("." + "[0-9a-f]" * 64))
    # The user may have put a model or frames of their own into a run's folder.
    adopt(folder, () if marks else [path.name for path in entries(folder)])
    for stale in marks:
        stale.unlink()
    if key:
        (folder / f".{key}").touch()
