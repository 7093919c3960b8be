"""Compiling a thread's function with numba-cuda, and launching it on torch's memory and stream."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from numba import config, cuda

from recon.kernels import compile as words
from recon.kernels.gpu.translate import Translator
from recon.kernels.gpu.vocabulary import VECTOR_WORDS
from recon.kernels.launch import map_tensors

BLOCK = 64  # threads; a step has a few thousand, which small blocks spread over more multiprocessors

config.CUDA_LOW_OCCUPANCY_WARNINGS = False


def _thread() -> int:
    return cuda.grid(1)


def _add(array: Any, index: Any, value: Any) -> None:
    cuda.atomic.add(array, index, value)


THREAD_WORDS = {words.cuda: cuda, words.thread: cuda.jit(_thread, device=True), words.add: cuda.jit(_add, device=True)}
translate = Translator(THREAD_WORDS, partial(cuda.jit, device=True))
translate.define(VECTOR_WORDS)


@cache
def _kernel(function: Callable[..., None]) -> Any:
    return cuda.jit(cache=True)(translate(function))


@cache
def _stream(handle: int) -> Any:
    return cuda.external_stream(handle) if handle else 0


def run(function: Callable[..., None], count: int, device: torch.device, arguments: tuple[Any, ...]) -> None:
    """Start at least `count` threads."""
    # Autograd calls from a thread of its own, which may have no context yet.
    with cuda.gpus[device.index]:
        # The launch is on torch's own stream, so there is nothing to wait for.
        arrays = map_tensors(arguments, lambda tensor: cuda.as_cuda_array(tensor, sync=False))
        stream = _stream(torch.cuda.current_stream(device).cuda_stream)
        _kernel(function)[-(-count // BLOCK), BLOCK, stream](*arrays)
