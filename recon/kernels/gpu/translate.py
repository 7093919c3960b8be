"""Rebuilding a function, and every routine that it calls, for another target than the CPU."""

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from numba.extending import is_jitted


class Translator:
    """`vocabulary` gives the target's stand-in for each word that has one; `build` is its `jit`.

    A module's `GPU_CONSTANTS`, if it has any, replace its constants of the same names.
    """

    def __init__(self, vocabulary: Mapping[Any, Any], build: Callable[..., Any]) -> None:
        self._known = {id(word): meaning for word, meaning in vocabulary.items()}
        self._build = build

    def define(self, words: Mapping[Any, Any]) -> None:
        """More stand-ins, which are written for the CPU and so are translated in turn."""
        self._known |= {id(word): self._meaning(meaning) for word, meaning in words.items()}

    def __call__(self, function: Any) -> FunctionType:
        """A plain function with the same code, whose global names mean the target's routines."""
        names = function.__globals__ | function.__globals__.get("GPU_CONSTANTS", {})
        own = {name: self._meaning(names[name]) for name in function.__code__.co_names if name in names}
        return FunctionType(function.__code__, names | own, None, function.__defaults__, function.__closure__)

    def _meaning(self, value: Any) -> Any:
        if id(value) not in self._known and is_jitted(value):
            self._known[id(value)] = self._build(self(value.py_func), inline=value.targetoptions.get("inline", "never"))
        return self._known.get(id(value), value)
