"""Working within a device's memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from recon.errors import InputError

_LARGER = 16  # a GPU's chunks over the CPU's, which are sized for its cache


@contextmanager
def out_of_memory_advice(setting: str) -> Iterator[None]:
    """Also a decorator."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"The GPU ran out of memory. Lower {setting}, stop other programs on it, or use --device cpu."
        ) from error


def in_chunks(function: Callable[[Tensor], Tensor], items: Tensor, size: int) -> Tensor:
    """`function(items)`, `size` rows at a time on the CPU. Elsewhere chunks are larger, and halve until they fit."""
    size *= 1 if items.is_cpu else _LARGER
    with out_of_memory_advice("the model's size"):
        while True:
            try:
                return torch.cat([function(chunk) for chunk in items.split(size)])
            except torch.OutOfMemoryError:
                if not (size := min(size, len(items)) // 2):
                    raise
