"""Choosing the device and the number of threads."""

import logging
import os
from collections.abc import Callable
from functools import cache, partial
from shutil import which
from time import perf_counter

import cv2
import numba
import torch
from threadpoolctl import threadpool_limits

from recon.config.confs import DEVICES
from recon.encoding import tiny_cuda
from recon.encoding.plan import plan_encoder
from recon.encoding.settings import EncoderSettings
from recon.errors import InputError
from recon.kernels.gpu.probes import Probe, fixed_probes, lookup_probe
from recon.kernels.launch import has_cuda_kernels
from recon.kernels.lookup_plan import LookupPlan

log = logging.getLogger(__name__)

_CPU = torch.device("cpu")
_LEVELS = ("twins", "kernels", "graphs")  # of RECON_GPU, each of which uses more of a CUDA device
_ENABLE = "pip install '.[gpu]' in recon's folder, with RECON_GPU unset"
_RACE_POINTS = 8192  # about a step's


def use_threads(count: int | None) -> None:
    """The same number for every library; by default torch's own choice, which is one a physical core."""
    count = min(count or torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
    # Adam's moments decay into denormals, which some processors handle a hundred times more slowly.
    torch.set_flush_denormal(True)
    for use in (torch.set_num_threads, numba.set_num_threads, cv2.setNumThreads):
        use(count)
    threadpool_limits(count, "blas")


def choose_device(name: str = "auto", gpu: int | None = None) -> torch.device:
    """`auto` is CUDA if its kernels work, else MPS if it wins a race against the CPU's kernels, else the CPU."""
    device = _chosen(name, gpu)
    model = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    log.info("Device: %s (%s).", device, model)
    return device


def _chosen(name: str, gpu: int | None) -> torch.device:
    if name not in DEVICES:
        raise InputError(f"The device is {name!r}. Choose from {', '.join(DEVICES)}; `gpu` numbers a CUDA device.")
    if name == "cpu":
        return _CPU
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise InputError("This torch sees no MPS device. Use --device cpu.")
        return torch.device("mps")
    if name == "cuda" or gpu is not None:
        if (gpu or 0) >= (count := torch.cuda.device_count()):
            raise InputError(f"This torch sees {count} CUDA devices, so none is number {gpu or 0}. Use --device cpu.")
        return _prepared(torch.device("cuda", gpu or 0))
    if torch.cuda.is_available() and not has_cuda_kernels():
        # The twins take thousands of small operations for a step, and lose to one CPU core.
        log.warning("Running on the CPU. To use %s, run: %s", torch.cuda.get_device_name(), _ENABLE)
    elif torch.cuda.is_available():
        try:
            return _prepared(torch.device("cuda", 0))
        except InputError as error:
            log.warning("%s\nRunning on the CPU.", error)
    elif which("nvidia-smi"):
        log.info(
            "This torch has no CUDA that suits the NVIDIA driver. docs/gpu.md gives the command that installs one."
        )
    if torch.backends.mps.is_available() and not _fault(partial(beats_cpu, torch.device("mps"))):
        return torch.device("mps")
    return _CPU


def _plans() -> dict[str, LookupPlan]:
    """Between them they take every branch of the look-up: planes, dense and hashed grids, PEPS and modulation."""
    planes = EncoderSettings(resolutions=(5,), peps_levels=(1,), attention=False)
    grids = EncoderSettings("hash", resolutions=(3, 9), peps_levels=(1, 0), attention=False, log2_hashmap_size=6)
    return {"planes": plan_encoder(planes), "grids": plan_encoder(grids)}


def probes() -> dict[str, Probe]:
    return fixed_probes() | {name: lookup_probe(plan) for name, plan in _plans().items()}


def _fault(check: Callable[[], bool]) -> str | None:
    """Drivers and compilers fail in many ways, and none of them may end the run."""
    try:
        return None if check() else "gave a wrong result"
    except Exception as error:
        return f"failed ({type(error).__name__}: {str(error).strip().partition(chr(10))[0]})"


@cache
def _prepared(device: torch.device) -> torch.device:
    if (level := os.environ.get("RECON_GPU") or _LEVELS[-1]) not in _LEVELS:
        raise InputError(f"RECON_GPU is {level!r}. Choose from {', '.join(_LEVELS)}.")
    if fault := _fault(partial(_computes, device)):
        raise InputError(f"A sum on {device} {fault}. Check the driver and torch's CUDA version, or use --device cpu.")
    if not has_cuda_kernels():
        log.warning("Running the kernels' torch twins, which is slower than --device cpu. Run %s.", _ENABLE)
        return device
    log.info("Checking the GPU kernels, which are compiled the first time.")
    for name, probe in probes().items():
        if fault := _fault(partial(probe.agrees, device)):
            raise InputError(f"The GPU kernel for {name} {fault}. Use --device cpu, or set RECON_GPU=twins.")
    return device


def _computes(device: torch.device) -> bool:
    torch.cuda.set_device(device)
    return float(torch.ones(2, device=device).sum()) == 2


def beats_cpu(device: torch.device) -> bool:
    """Whether the look-up, which is the largest part of a step, is right on `device` and faster than on the CPU."""
    probe = lookup_probe(_plans()["planes"], _RACE_POINTS)

    def seconds(place: torch.device) -> float:
        inputs, began = probe.inputs_on(place), perf_counter()
        probe.results(probe.kernel, inputs)[-1].cpu()
        return perf_counter() - began

    # The first run of each compiles.
    theirs, ours = (min(seconds(place) for _ in range(3)) for place in (device, _CPU))
    return theirs < ours and probes()["planes"].agrees(device)


def check_tinycudann(device: torch.device) -> None:
    """It is held against the twin, as recon's own kernels are."""
    tiny_cuda.library()
    if device.type != "cuda":
        raise InputError(f"tinycudann runs only on CUDA, and the device is {device}. Use --device cuda.")
    for name, plan in _plans().items():
        if fault := _fault(partial(lookup_probe(plan, kernel=tiny_cuda.lookup).agrees, device)):
            raise InputError(f"tinycudann's look-up of {name} {fault}. Leave it out: recon's own computes the same.")
