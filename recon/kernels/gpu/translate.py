"""Rebuilding a function, and every routine that it calls, for another target than the CPU."""

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from numba.extending import is_jitted


class Translator:
    """`vocabulary` gives the target's stand-in for each word that has one; `build` compiles a routine for it."""

    def __init__(self, vocabulary: Mapping[Any, Any], build: Callable[[FunctionType], Any]) -> None:
        self._known = {id(word): meaning for word, meaning in vocabulary.items()}
        self._build = build

    def __call__(self, function: Any) -> FunctionType:
        """A plain function with the same code, whose global names mean the target's routines."""
        names = function.__globals__
        own = {name: self._meaning(names[name]) for name in function.__code__.co_names if name in names}
        return FunctionType(function.__code__, names | own, None, function.__defaults__, function.__closure__)

    def _meaning(self, value: Any) -> Any:
        if id(value) not in self._known and is_jitted(value):
            self._known[id(value)] = self._build(self(value.py_func))
        return self._known.get(id(value), value)
