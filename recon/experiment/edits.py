"""Writing a run's files again without losing what the user has done to them."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recon.experiment.folder import Folder

_LEDGER = ".written"  # a digest a line


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_as_written(folder: Folder, path: Path) -> bool:
    ledger = folder.root / _LEDGER
    return ledger.is_file() and _digest(path).encode() in ledger.read_bytes()


def note_written(folder: Folder, *paths: Path) -> None:
    with (folder.root / _LEDGER).open("a") as ledger:
        ledger.writelines(f"{_digest(path)}\n" for path in paths if path.is_file())


@contextmanager
def replacing(folder: Folder, *paths: Path) -> Iterator[None]:
    """For a block that writes `paths`. Any that is not as such a block left it moves to earlier/N first."""
    folder.set_aside(path for path in paths if path.is_file() and not is_as_written(folder, path))
    yield
    note_written(folder, *paths)
