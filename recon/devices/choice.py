"""Choosing the device and the number of threads."""

import logging
import os
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from time import perf_counter

import cv2
import numba
import torch

from recon.config.confs import DEVICES
from recon.encoding import tiny_cuda
from recon.encoding.plan import plan_encoder
from recon.encoding.settings import EncoderSettings
from recon.errors import InputError
from recon.kernels.gpu.graphs import REHEARSALS, Replayer, replaying
from recon.kernels.gpu.probes import Probe, fixed_probes, lookup_probe
from recon.kernels.launch import gpus
from recon.kernels.lookup_plan import LookupPlan

log = logging.getLogger(__name__)

_CPU = torch.device("cpu")
_LEVELS = ("twins", "kernels", "graphs")  # of RECON_GPU, each of which uses more of a CUDA device
_RACE_POINTS = 8192  # about a step's


def use_threads(count: int | None) -> None:
    """The same number for every library; by default torch's own choice, which is one a physical core."""
    count = min(count or torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)
    # Adam's moments decay into denormals, which some processors handle a hundred times more slowly.
    torch.set_flush_denormal(True)
    for use in (torch.set_num_threads, numba.set_num_threads, cv2.setNumThreads):
        use(count)


def choose_device(name: str = "auto", gpu: int | None = None) -> torch.device:
    """`auto` is CUDA if it works, else MPS if it wins a race against the CPU's kernels, else the CPU."""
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
    if torch.cuda.is_available():
        try:
            return _prepared(torch.device("cuda", 0))
        except InputError as error:
            log.warning("%s\nRunning on the CPU.", error)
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
    if level != "twins" and try_kernels(device) and level == "graphs":
        try_graphs(device)
    # A bad address in a kernel leaves the device unusable for the rest of the process.
    if _fault(partial(_computes, device)):
        raise InputError(f"{device} stopped working while it was checked. Set RECON_GPU=twins, or use --device cpu.")
    return device


def _computes(device: torch.device) -> bool:
    torch.cuda.set_device(device)
    return float(torch.ones(2, device=device).sum()) == 2


def try_kernels(device: torch.device) -> bool:
    """Use the GPU kernels from now on, if every one agrees with its twin."""
    advice = "Training on the kernels' torch twins, which is much slower"
    if find_spec("numba_cuda") is None:
        log.warning("%s: numba-cuda is missing. Run pip install '.[gpu]' in recon's folder.", advice)
        return False
    log.info("Checking the GPU kernels, which are compiled the first time.")
    gpus.add(device)
    for name, probe in probes().items():
        if fault := _fault(partial(probe.agrees, device)):
            gpus.remove(device)
            log.warning("%s: the GPU kernel for %s %s.", advice, name, fault)
            return False
    return True


def try_graphs(device: torch.device) -> None:
    """Use CUDA graphs from now on, if one that holds a kernel and its backward pass follows a change of its inputs."""

    def follows() -> bool:
        probe, replay = fixed_probes()["patches"], Replayer(torch.Generator(device))
        inputs = probe.inputs_on(device)
        work, changing = partial(probe.results, probe.kernel, inputs), inputs[probe.learned[0]]
        changing /= 2
        for _ in range(REHEARSALS + 1):
            replay("trial", work)
        changing *= 2
        return probe.matches(replay("trial", work)) and replay.usable

    if fault := _fault(follows):
        log.warning("Training without CUDA graphs, which is slower: a trial graph %s.", fault)
    else:
        replaying.add(device)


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


def use_tinycudann(device: torch.device) -> None:
    """Read tables through tinycudann from now on. It is checked against the twin first, as our own kernels are."""
    tiny_cuda.library()
    if device.type != "cuda":
        raise InputError(f"tinycudann runs only on CUDA, and the device is {device}. Use --device cuda.")
    for name, plan in _plans().items():
        if fault := _fault(partial(lookup_probe(plan, kernel=tiny_cuda.lookup).agrees, device)):
            raise InputError(f"tinycudann's look-up of {name} {fault}. Leave it out: recon's own computes the same.")
    tiny_cuda.devices.add(device)
    replaying.discard(device)  # it allocates memory of its own, which a graph cannot record
