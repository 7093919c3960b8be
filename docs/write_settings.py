"""Writes docs/settings.md from the settings' dataclasses and the comments on their fields.

python -m docs.write_settings
"""

import ast
import inspect
import json
import tokenize
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from recon.config.settings import Settings

PAGE = Path(__file__).with_name("settings.md")
_HEAD = """# Settings

Every key of a conf, with its default. `--set section.key=value` overrides one, and [usage.md](usage.md#confs) has the
syntax. `python -m docs.write_settings` writes this page from the code.
"""


def _comments(kind: type) -> dict[str, str]:
    """Each field's comment, from the end of its lines or from the line above."""
    found = {}
    for owner in filter(is_dataclass, reversed(kind.__mro__)):
        lines, _ = inspect.getsourcelines(owner)
        tokens = tokenize.generate_tokens(iter(lines).__next__)
        by_line = {token.start[0]: token.string[2:] for token in tokens if token.type == tokenize.COMMENT}
        last = 1
        for node in ast.parse("".join(lines)).body[0].body:
            if isinstance(node, ast.AnnAssign):
                own = range(last + 1, node.end_lineno + 1)
                found[node.target.id] = " ".join(by_line[line] for line in own if line in by_line)
            last = node.end_lineno
    return found


def sections(settings: Any, name: str = "") -> Iterator[tuple[str, list[tuple[str, Any, str]]]]:
    """Each section's name, and its keys with their defaults and meanings."""
    comments, hints = _comments(type(settings)), get_type_hints(type(settings))
    values = {part.name: getattr(settings, part.name) for part in fields(settings)}
    rows = []
    for key, value in values.items():
        choices = get_args(hints[key]) if get_origin(hints[key]) is Literal else ()
        if not is_dataclass(value):
            rows.append((key, value, comments[key] + f" ({', '.join(f'`{one}`' for one in choices)})" * bool(choices)))
    if rows:
        yield name, rows
    for key, value in values.items():
        if is_dataclass(value):
            yield from sections(value, f"{name}.{key}".lstrip("."))


def page() -> str:
    lines = [_HEAD]
    for name, rows in sections(Settings()):
        lines += [f"## `{name}`\n", "| Key | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{key}` | `{json.dumps(value)}` | {text.replace('|', '&#124;')} |" for key, value, text in rows]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    for section, keys in sections(Settings()):
        for bare in (key for key, _, text in keys if not text):
            print(f"{section}.{bare} has no comment.")
