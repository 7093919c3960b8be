"""The files that go beside an exported one. The user did not name them, so they replace only their own kind, unedited.

Each carries a checksum of its content, which tells that it is as an export left it.
"""

import hashlib
import json
from collections.abc import Callable
from itertools import count
from pathlib import Path

from recon.exporting.report import ExportReport
from recon.files import write_bytes


def checksum(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]


def free_files(named: Callable[[str], list[Path]], is_unedited: Callable[[list[bytes]], bool]) -> list[Path]:
    """The first set of files that may be written, with a mark of "", "_2", "_3" and so on in their names."""

    def is_free(paths: list[Path]) -> bool:
        if not any(path.exists() or path.is_symlink() for path in paths):
            return True
        return all(path.is_file() for path in paths) and is_unedited([path.read_bytes() for path in paths])

    return next(filter(is_free, (named(f"_{number}" * (number > 1)) for number in count(1))))


def write_report(report: ExportReport, output: Path) -> None:
    """As JSON, beside the file that it describes."""
    (path,) = free_files(lambda mark: [output.with_name(f"{output.name}{mark}.json")], _is_unedited_report)
    write_bytes(path, _sealed(json.loads(report.to_json())))


def _sealed(facts: dict) -> bytes:
    return json.dumps(facts | {"checksum": checksum(json.dumps(facts).encode())}, indent=2).encode()


def _is_unedited_report(contents: list[bytes]) -> bool:
    try:
        return contents[0] == _sealed(
            {key: value for key, value in json.loads(contents[0]).items() if key != "checksum"}
        )
    except ValueError, AttributeError:
        return False
