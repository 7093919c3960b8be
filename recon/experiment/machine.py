"""Choosing the device and the number of threads."""

import cv2
import numba
import torch

from recon.errors import InputError


def use_threads(count: int | None) -> None:
    """The same number for every library; by default torch's own choice, which is one a physical core."""
    count = min(count or torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
    # Adam's moments decay into denormals, which some processors handle a hundred times more slowly.
    torch.set_flush_denormal(True)
    for use in (torch.set_num_threads, numba.set_num_threads, cv2.setNumThreads):
        use(count)


def choose_device(name: str = "auto", gpu: int | None = None) -> torch.device:
    """`auto` is the CPU, whose compiled kernels are the tested path, unless `gpu` names a CUDA device."""
    if name == "cpu" or (name == "auto" and gpu is None):
        return torch.device("cpu")
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise InputError("This torch sees no MPS device. Use --device cpu.")
        return torch.device("mps")
    if (gpu or 0) >= (count := torch.cuda.device_count()):
        raise InputError(f"This torch sees {count} CUDA devices, so none is number {gpu or 0}. Use --device cpu.")
    return torch.device("cuda", gpu or 0)
