"""Reading HOCON confs, without the network and without passing over a missing include."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyhocon import ConfigFactory
from pyhocon.exceptions import ConfigException
from pyparsing import ParseBaseException

from recon.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# An installed package holds its confs; a checkout has them beside it.
PACKAGED = next(folder for folder in (_PACKAGE / "confs", _PACKAGE.parent / "confs") if folder.is_dir())
DEFAULT_CONF = "pet_peps"
CONF_FLAGS = ("case", "mode", "threads", "device", "gpu", "time_budget")  # keys outside any section, for the command
DEVICES = ("auto", "cpu", "cuda", "mps")
DATA_PARTS = ("transforms", "colmap", "depth", "normals", "points")  # that --write can name
CONF_DIR = "CONF_DIR"  # at the start of a path, the folder of the conf that is read
_LARGEST_BYTES = 1 << 16
# Strings and comments come first, so that nothing in them is taken for an include.
_INCLUDE = re.compile(
    r'""".*?"""|"(?:\\.|[^"\\\n])*"|(?:#|//)[^\n]*'
    r'|\binclude\s*(?P<form>(?:\w+\s*\(\s*)*)"(?P<name>[^"\n]*)"(?:\s*\))*',
    re.DOTALL | re.IGNORECASE,
)


def find_conf(name: str | Path) -> Path:
    """A file, or else one of the packaged confs: `fast`, `fast.conf` and `confs/fast.conf` are the same."""
    given = Path(name).expanduser()
    inside = Path(*given.parts[1:]) if given.parts[:1] == ("confs",) else given
    # A conf can name code, so the one that applies unasked is never a file in the current folder.
    own = () if name == DEFAULT_CONF else (given,)
    for path in (*own, PACKAGED / inside, PACKAGED / f"{inside}.conf"):
        if path.is_file():
            return path
    packaged = ", ".join(sorted(path.stem for path in PACKAGED.glob("*.conf")))
    raise InputError(f"The conf {name} was not found. Give a file, or one of: {packaged}, or fit/NAME to fit.")


def _text_of(path: Path) -> str:
    if not path.is_file():
        # An include that is not beside its conf may name a packaged one.
        path = find_conf(Path(*path.parts[-2:]) if (PACKAGED / path.parent.name).is_dir() else path.name)
    if path.stat().st_size > _LARGEST_BYTES:
        raise InputError(f"{path} is over {_LARGEST_BYTES // 1024} KiB, too large for a conf. Check the name.")
    return _with_includes(_as_typed(path.read_text("utf-8-sig")), path.parent)


def _with_includes(text: str, folder: Path) -> str:
    """Each include gives way to its file's text. pyhocon would fetch a URL, and pass over a file that is missing."""

    def pasted(found: re.Match[str]) -> str:
        if (name := found["name"]) is None:
            return found[0]
        if "://" in name or re.search("url|package", found["form"]):
            raise InputError(f"A conf may include only local files, not {name}. Save it, and include the file.")
        body = _text_of(folder / name.replace("\\\\", "\\")).strip()
        return f"{body[1:-1] if body[:1] + body[-1:] == '{}' else body}\n"

    if (whole := _INCLUDE.sub(pasted, text)) != text:
        # By itself first, so that an error has the file's own line number.
        ConfigFactory.parse_string(
            _INCLUDE.sub(lambda found: "_ = 0" if found["name"] else found[0], text), resolve=False
        )
    return whole


def _as_typed(text: str) -> str:
    """No setting holds a tab or a newline, so a line with a single backslash holds a Windows path, and no escapes."""

    def has_path(line: str) -> bool:
        rest = line.replace("\\\\", "")
        return "\\" in (rest if rest.replace('\\"', "").count('"') % 2 else rest.replace('\\"', ""))

    return "\n".join(line.replace("\\", "\\\\") if has_path(line) else line for line in text.split("\n"))


def comma_advice(text: str) -> str | None:
    """For a value, or a conf's text, with a number that is written with a comma."""
    found = re.search(r"(?:^|[=:] *)(-?\d+,\d+)", text)
    return found and f"{found[1]} has a comma: write a decimal point, and no separator of thousands"


@contextmanager
def _reading(source: object) -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise InputError(f"{source} includes itself, or nests too deeply. Break the loop.") from error
    except ParseBaseException as error:  # whose own message is the grammar
        advice = comma_advice(error.pstr) or (
            f"check the brackets and quotes up to line {error.lineno}, and quote values with signs such as $ or ["
        )
        raise InputError(f"{source} cannot be read as HOCON: {advice}.") from error
    except (ConfigException, UnicodeError, OSError) as error:
        raise InputError(f"{source} cannot be read as HOCON in UTF-8: {error}. Correct it.") from error


def _flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def read_conf(path: Path) -> dict[str, Any]:
    """The conf's values by dotted key."""
    with _reading(path):
        tree = ConfigFactory.parse_string(_text_of(path))
        if tree and not isinstance(tree, dict):
            raise InputError(f"{path} holds a list. A conf holds sections, such as train {{ end_iter = 1000 }}.")
        entries = _flatten(tree.as_plain_ordered_dict()) if tree else {}
    return {key: _anchored(value, path) for key, value in entries.items()}


def _anchored(value: Any, conf: Path) -> Any:
    if isinstance(value, list):
        return [_anchored(part, conf) for part in value]
    if isinstance(value, str) and value.startswith(f"{CONF_DIR}/"):
        return os.path.normpath(conf.parent.resolve() / value.removeprefix(f"{CONF_DIR}/"))
    return value


def read_assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE. Lists and null are read as HOCON; anything else stays text until its key's type is known."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InputError(f"--set {text} is not of the form KEY=VALUE. An example is train.batch_size=2048.")
    if not (value.startswith(("[", '"')) or value.lower() == "null"):
        return key, value
    with _reading(f"--set {text}"):
        conf = _with_includes(_as_typed(f"value = {value}"), Path())
        return key, ConfigFactory.parse_string(conf).as_plain_ordered_dict()["value"]
