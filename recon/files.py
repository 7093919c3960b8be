"""Writing files so that a reader never finds half of one."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """A path with `target`'s suffix to write to, which replaces `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.stem}.{os.getpid()}.partial{target.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.filename is not None:
            raise
        # A failed write names no file, and NumPy's gives no cause either.
        raise OSError(error.errno or errno.EIO, error.strerror or "Only a part was written", str(target)) from error
    finally:
        temporary.unlink(missing_ok=True)


def partial_files(folder: Path) -> list[Path]:
    """The files in `folder` that `atomic_path` has not finished."""
    return [path for path in folder.glob(".*.partial.*") if path.is_file()]


def write_bytes(target: Path, content: bytes) -> None:
    with atomic_path(target) as temporary:
        temporary.write_bytes(content)


def copy_file(source: Path, target: Path) -> None:
    with atomic_path(target) as temporary:
        shutil.copyfile(source, temporary)
