"""How kernels are compiled and called."""

from typing import Any

import numba
from numpy import ndarray
from torch import Tensor

# OpenMP first: it is what torch uses, and two pools of threads would compete for the cores.
numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

# No fastmath: with it, a kernel read from the cache rounds differently from one just compiled, and a resumed run would
# not end as an unbroken one does. `simd.multiply_add` fuses explicitly.
_OPTIONS = {"error_model": "numpy"}

kernel = numba.njit(parallel=True, cache=True, nogil=True, **_OPTIONS)
# Without reference counting, passing an array to a routine costs no atomic operation. Routines cannot allocate.
routine = numba.njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
# Compiled once and called, for a long loop that would otherwise be compiled again in each of its callers.
subroutine = numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
# Pasted into its caller, so that the memory it sets aside in a GPU thread is the caller's.
inlined = numba.njit(inline="always")

cuda: Any = object()  # stands for `numba.cuda` in a GPU thread's function, so that the CPU need not import it


@routine
def add(array: ndarray, index: int | tuple[int, ...], value: Any) -> None:
    """array[index] += value, atomically on a GPU."""
    array[index] += value


def thread() -> int:
    """The number of this GPU thread."""
    raise NotImplementedError("Only a GPU kernel has threads.")


def arrays(*tensors: Tensor) -> tuple[ndarray, ...]:
    """Contiguous arrays, which share the memory of tensors that are contiguous already."""
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)
