"""Reading text as people write it, and turning a parser's complaints into advice."""

import json
import re
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recon.errors import InputError

SEPARATOR = re.compile(r"[,;]?\s+|;")  # a comma within a field is a decimal one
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


def content_lines(file: Path) -> Iterator[tuple[str, str]]:
    """Where each line is that is neither blank nor a comment, and its text."""
    content = file.read_bytes()
    for number, line in enumerate(content.decode(json.detect_encoding(content), "surrogateescape").splitlines(), 1):
        if (line := line.strip()) and not line.startswith("#"):
            yield f"line {number}", line


def numbers(fields: list[str], place: str) -> list[float]:
    try:
        return [float(field.replace(",", ".")) for field in fields]
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error
