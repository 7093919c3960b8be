"""Runs each GPU kernel under Numba's simulator, and prints which agree with their twins.

The simulator is chosen before Numba is imported, hence a process of its own. It runs plain Python, so here is `simd`
in NumPy, with every index checked.
"""

import json

import numpy as np
import torch
from numba import cuda

from recon.devices.choice import probes
from recon.kernels import launch, simd
from recon.kernels.gpu import threads
from recon.kernels.gpu.translate import Translator

TABLES = {}  # by address


class Vector(np.ndarray):
    """A value, which `+=` does not change in place."""

    __iadd__, __isub__, __imul__ = np.ndarray.__add__, np.ndarray.__sub__, np.ndarray.__mul__


def _cells(array, index, count):
    assert array.flags.c_contiguous and 0 <= index <= array.size - count
    return array.reshape(-1)[index : index + count]


def _item(array, index):
    return _cells(array, index, 1)[0]


def _gathered(array, indices):
    return np.array([_item(array, int(index)) for index in indices], np.float32).view(Vector)


def _store(array, index, vector):
    _cells(array, index, len(vector))[:] = vector


def _accumulate(array, index, vector):
    _cells(array, index, len(vector))[:] += vector


WORDS = {
    simd.splat: lambda value, lanes: np.full(len(lanes), value, np.float32).view(Vector),
    simd.load: lambda array, index, lanes: _cells(array, index, len(lanes)).copy().view(Vector),
    simd.store: _store,
    simd.accumulate: _accumulate,
    simd.item: _item,
    simd.prefetch: lambda array, index: None,
    simd.floats_at: TABLES.get,
    simd.pick: lambda array, start, offsets, lanes: _gathered(array, start + _cells(offsets, 0, len(lanes))),
    simd.pixel_pairs: lambda pixels, start, offsets: [_gathered(pixels, start + offsets + side) for side in (0, 1)],
    simd.total: lambda vector: np.asarray(vector).sum(),
    simd.clamp: lambda vector, low, high: np.fmin(np.fmax(vector, low), high),
    simd.whole: lambda vector: vector.astype(np.int64),
    simd.wrap: lambda integers, size: integers - size * (integers >= size),
    simd.floor: np.floor,
    simd.sqrt: np.sqrt,
    simd.absolute: np.abs,
}
translate = Translator(WORDS | threads.THREAD_WORDS, lambda function, **_: cuda.jit(function, device=True))


def _simulate(loop, each, count, device, arguments):
    arrays, function = launch.map_tensors(arguments, torch.Tensor.numpy), cuda.jit(device=True)(translate(each))
    # As many threads as a GPU starts, but in blocks of one: the simulator's device functions are not thread-safe.
    cuda.jit(lambda: function(*arrays))[-(-count // threads.BLOCK) * threads.BLOCK, 1]()


def _address(tensor):
    TABLES[id(tensor)] = tensor.detach().numpy()
    return id(tensor)


if __name__ == "__main__":
    cpu, launch.THREADED = torch.device("cpu"), "cpu"
    launch._run_threads, torch.Tensor.data_ptr = _simulate, _address
    print(json.dumps({name: probe.agrees(cpu) for name, probe in probes().items()}))
