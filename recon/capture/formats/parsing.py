"""Turning a parser's complaints into advice."""

import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recon.errors import InputError

_FAULTS = (OSError, EOFError, ValueError, TypeError, IndexError, AttributeError, ArithmeticError, RuntimeError)
_DAMAGE = (MemoryError, SyntaxError, struct.error, tokenize.TokenError, zipfile.BadZipFile, zlib.error)


@contextmanager
def parsing(file: Path, expected: str) -> Iterator[None]:
    """Reports whatever goes wrong in the block as a fault of `file`, which should have been `expected`."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{file} lacks {error}. It should be {expected}.") from error
    except (*_FAULTS, *_DAMAGE) as error:
        raise InputError(f"{file} cannot be read ({str(error).strip()}). It should be {expected}.") from error
