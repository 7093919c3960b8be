"""Running a kernel where its tensors are: a loop on the CPU, or a thread an item on a GPU, over the same routines."""

import os
import weakref
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from torch import Tensor

Scalar = float | Float[Tensor, ""]  # as a tensor, it can change between replays of a CUDA graph
THREADED = "cuda"

_uploaded: dict[tuple[int, torch.device], Tensor] = {}


@cache
def has_cuda_kernels() -> bool:
    return os.environ.get("RECON_GPU") != "twins" and find_spec("numba_cuda") is not None


def runs_threads(device: torch.device) -> bool:
    """As in torch, a tensor's device chooses the back end: CUDA's threads, the CPU's loops, or else the twins."""
    return device.type == THREADED and has_cuda_kernels()


def has_kernels(device: torch.device) -> bool:
    return device.type == "cpu" or runs_threads(device)


def in_use(rows: Bool[Tensor, " n"]) -> Int[Tensor, " chosen"]:
    """The indices of the rows to work on. Off the CPU that is all of them, since choosing would make the host wait."""
    return rows.nonzero()[:, 0] if rows.is_cpu else torch.arange(len(rows), device=rows.device)


def boxed(value: Scalar, device: torch.device) -> Float[Tensor, " 1"]:
    return value.view(1) if isinstance(value, Tensor) else torch.full((1,), value, dtype=torch.float32, device=device)


def map_tensors(value: Any, convert: Callable[[Any], Any], kinds: Any = Tensor) -> Any:
    """`value` with each tensor converted, however deep in tuples."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([map_tensors(part, convert, kinds) for part in value])
    return convert(value) if isinstance(value, kinds) else value


def launch(loop: Any, each: Callable[..., None], count: int, device: torch.device, *arguments: Any) -> None:
    """Call `loop`, or `each` in `count` threads. Outputs must be contiguous, and NumPy arrays must never change."""
    if not runs_threads(device):
        loop(*map_tensors(arguments, lambda tensor: tensor.detach().contiguous().numpy()))
    elif count:
        arguments = map_tensors(arguments, lambda tensor: tensor.detach().contiguous())
        _run_threads(loop, each, count, device, map_tensors(arguments, lambda array: _upload(array, device), ndarray))


def _run_threads(loop: Any, each: Callable[..., None], count: int, device: torch.device, arguments: Any) -> None:
    """Tests stand in for a GPU here, and need `loop` for that."""
    from recon.kernels.gpu.threads import run

    run(each, count, device, arguments)


def _upload(array: ndarray, device: torch.device) -> Tensor:
    if (key := (id(array), device)) not in _uploaded:
        _uploaded[key] = torch.tensor(array, device=device)
        weakref.finalize(array, _uploaded.pop, key)
    return _uploaded[key]
