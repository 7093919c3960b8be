"""Tables of runs, for the terminal and as CSV."""

import csv
import io
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recon.files import write_bytes


def aligned(lines: Sequence[Sequence[Any]]) -> str:
    """Sets values in columns, with scores to four digits."""
    cells = [[f"{value:.4g}" if isinstance(value, float) else str(value) for value in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in cells)


def _lines(rows: Sequence[Mapping[str, Any]]) -> list[list[Any]]:
    """A setting, whose key has a dot, is written in full and as --set takes it."""

    def cell(key: str, value: Any) -> Any:
        if "." in key and not isinstance(value, str):
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return "" if value is None else value

    return [list(rows[0]), *([cell(*item) for item in row.items()] for row in rows)]


def comparison_text(rows: Sequence[Mapping[str, Any]]) -> str:
    """Gives each run a line, or a column where lines would be too long for the terminal and that is narrower."""
    lines = _lines(rows)
    tables = aligned(lines), aligned(list(zip(*lines, strict=True)))
    room = shutil.get_terminal_size((200, 0)).columns
    return min(tables, key=lambda table: max(room, *map(len, table.splitlines())))


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    csv.writer(text := io.StringIO()).writerows(_lines(rows))
    write_bytes(path, text.getvalue().encode(errors="replace"))
