"""Telling whether what an experiment folder holds was made by recon, and from the same input."""

import hashlib
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from recon.capture.listing import entries, some_of
from recon.capture.photos import in_parallel
from recon.errors import InputError

MARKER, PICTURE_NAME, FINDINGS_NAME, MASKS_NAME = ".recon", "cameras.png", "placement.json", "masks"
PREVIEW_NAME = "preview.jpg"
CACHE_NAMES = ("sparse", "frames", MASKS_NAME, PICTURE_NAME, PREVIEW_NAME, FINDINGS_NAME)  # all that loading writes
_SETTLED_SECONDS = 3  # some file systems give two changes within two seconds the same time


def fingerprint(files: Iterable[Path], *details: object, named: bool = True) -> str:
    """Unchanged by moving or copying the files, and by renaming them unless they are `named`.

    Runs store it, so with other details, or another digest, their poses and checkpoints would pass for stale.
    """
    paths, digest = list(files), hashlib.sha256(repr(details).encode())
    for path, content in zip(paths, in_parallel(_content_digest, paths), strict=True):
        digest.update(repr(path.name * named).encode() + content)
    return digest.hexdigest()


def _content_digest(path: Path) -> bytes:
    """A file is read once, while it stays as it is."""
    try:
        state = path.stat()
        is_settled = time.time() - max(state.st_mtime, state.st_ctime) > _SETTLED_SECONDS
        read = _read_digest if is_settled else _read_digest.__wrapped__
        return read(path.absolute(), (state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns))
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Check that it is there, and its permissions."
        ) from error


@lru_cache(maxsize=10_000)
def _read_digest(path: Path, _state: tuple[int, ...]) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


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
