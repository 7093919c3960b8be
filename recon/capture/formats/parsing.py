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
from typing import Any

import pyjson5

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


def text_of(file: Path) -> str:
    """In UTF-8 or UTF-16. Other bytes are kept, as they are in the names of files."""
    content = file.read_bytes()
    return content.decode(json.detect_encoding(content), "surrogateescape")


def json_of(file: Path) -> Any:
    """With comments, which instant-ngp allows, and the comma that deleting a last entry leaves."""
    text = text_of(file).encode(errors="replace").decode()
    try:
        return pyjson5.decode(text)
    except pyjson5.Json5Exception as error:
        message = re.sub(
            r"near (\d+)", lambda at: f"in line {text.count(chr(10), 0, int(at[1])) + 1}", error.message or ""
        )
        raise ValueError(message) from error


def content_lines(file: Path) -> Iterator[tuple[str, str]]:
    """Where each line is that is neither blank nor a comment, and its text."""
    for number, line in enumerate(text_of(file).splitlines(), 1):
        if (line := line.strip()) and not line.startswith("#"):
            yield f"line {number}", line


def numbers(fields: list[str], place: str) -> list[float]:
    try:
        return [float(field.replace(",", ".")) for field in fields]
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error
