"""A user's own encoder, sampler and losses. Settings name them as FILE.py:NAME or MODULE:NAME.

A run's folder may come from anyone, so the names that it records are only ever compared. Code is imported for the names
on the user's own command or call.
"""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from recon.errors import InputError

Code = Callable[..., Any]
ENCODER, SAMPLER, LOSSES = "model.encoder.kind", "model.neus_renderer.sampler", "train.losses"


def is_code(name: str) -> bool:
    return ":" in name


@dataclass(frozen=True)
class Extensions:
    code: Mapping[str, Code] = field(default_factory=dict)  # by the name that a run records

    def get(self, name: str, key: str) -> Code:
        """`key` is the setting that holds `name`. Where the code lies may have changed since a run recorded it."""
        for known in (name, *self.code):
            if known in self.code and own_name(known) == own_name(name):
                return self.code[known]
        raise InputError(
            f"The run's {key} is {name}, which is code, and recon imports only what you name. If you trust it, name "
            f"it again in --conf or --set, as FILE.py:{own_name(name)}, or pass it in Python."
        )


def own_name(name: str) -> str:
    """Returns the NAME of FILE.py:NAME or MODULE:NAME."""
    return name.rpartition(":")[2]


def with_code(entries: Mapping[str, Any]) -> tuple[dict[str, Any], Extensions]:
    """`entries`, which the user gave, with each piece of code under the name that a run records; and that code."""
    code: dict[str, Code] = {}
    load = cache(_file_module)  # so that the parts in one file share its globals

    def named(given: Any) -> Any:
        if not (callable(given) or (isinstance(given, str) and is_code(given))):
            return given
        name, found = (_name_of(given), given) if callable(given) else _imported(given, load)
        if code.setdefault(name, found) is not found:
            raise InputError(f"Two different pieces of code are both named {name}. Give each a name of its own.")
        return name

    changed = {key: named(entries[key]) for key in (ENCODER, SAMPLER) if key in entries}
    if isinstance(losses := entries.get(LOSSES), list | tuple):
        changed[LOSSES] = [[*map(named, pair)] if isinstance(pair, list | tuple) else pair for pair in losses]
    return {**entries, **changed}, Extensions(code)


def _name_of(code: Code) -> str:
    code = getattr(code, "func", code)  # of a partial
    code = code if hasattr(code, "__name__") else type(code)
    module = code.__module__
    if module == "__main__":
        module = inspect.getmodulename(getattr(sys.modules[module], "__file__", "")) or module
    return f"{module}:{code.__name__.strip('<>')}"


def _imported(name: str, load: Callable[[Path], ModuleType]) -> tuple[str, Code]:
    place, _, own = name.rpartition(":")
    try:
        if place.lower().endswith(".py"):
            path = Path(place).expanduser()
            recorded, found = f"{path.stem}:{own}", getattr(load(path.resolve()), own)
        else:
            recorded, found = name, pkgutil.resolve_name(name)
        if not callable(found):
            raise ImportError("it is neither a function nor a class")
    except (ImportError, AttributeError, OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{name} cannot be imported ({error}). Give FILE.py:NAME, or MODULE:NAME.") from error
    return recorded, found


def _file_module(path: Path) -> ModuleType:
    spec = spec_from_file_location(f"recon_extension_{path.stem}", path)
    if spec is None or spec.loader is None:
        raise ImportError("its suffix must be .py, in lower case")
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
