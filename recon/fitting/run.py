"""A whole fit, from the input file to the results."""

import json
import logging
import math
import time
from pathlib import Path
from typing import Any

import torch

from recon.encoding import tiny_cuda
from recon.encoding.plan import plan_encoder
from recon.errors import InputError, ReconstructionError
from recon.files import write_bytes
from recon.fitting.images import MAP_SUFFIXES, Images
from recon.fitting.model import FittedModel, load_model, save_model
from recon.fitting.settings import FitSettings
from recon.fitting.shape import MESH_SUFFIXES, MeshDistances
from recon.fitting.train import Signal, train
from recon.training.schedule import Schedule

log = logging.getLogger(__name__)

RESULTS = ("summary.json", "model.pth", "decoded.png", "decoded", "mesh.ply")  # of any kind of input


def check_places(source: Path, folder: Path) -> None:
    if not source.exists():
        raise InputError(f"{source} does not exist. Give an image, a folder of textures or a mesh.")
    if folder.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"The results in {folder} would be mixed with the input {source}. Choose another folder.")


def read_signal(
    source: Path, settings: FitSettings, seed: int = 0, deadline: float = math.inf, stop: object = False
) -> Signal:
    if source.is_dir() or source.suffix.lower() in MAP_SUFFIXES:
        return Images(source)
    if source.suffix.lower() not in MESH_SUFFIXES:
        known = " ".join(sorted(MAP_SUFFIXES) + sorted(MESH_SUFFIXES))
        raise InputError(f"{source} is neither an image nor a mesh. Give a folder of textures, or one of: {known}.")
    plan_encoder(settings.encoder, smooth=False)  # refuse bad settings before the slow distances
    return MeshDistances(source, settings, seed, deadline, stop)


def fit(
    source: Path | str,
    settings: FitSettings,
    folder: Path | str,
    device: torch.device | str = "cpu",
    *,
    steps: int | None = None,
    seed: int = 0,
    deadline: float = math.inf,
    stop: object = False,
    tinycudann: bool = False,
) -> dict[str, Any]:
    """Writes model.pth, what it decodes to, and summary.json, which is also returned.

    `deadline` is a `time.monotonic()`. Without `steps`, training stretches to it, or else takes `settings.end_iter`.
    It ends early once `stop` is true.
    """
    check_places(source := Path(source), folder := Path(folder))
    began = time.monotonic()
    signal = read_signal(source, settings, seed, began + (deadline - began) / 3, stop)
    if settings.loss and (settings.loss == "mape") != (signal.loss == "mape"):
        confs = "fit/sdf_*" if isinstance(signal, MeshDistances) else "fit/image_* and fit/texture_*"
        log.warning("fit.loss is %s, which may not suit %s. The confs for it are %s.", settings.loss, source, confs)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = FittedModel(settings, signal.domain).to(device)
    if tinycudann:
        tiny_cuda.use_in(model)
    # The first step compiles the kernels, which must not count as progress along a schedule in time.
    points, targets = signal.draw(1, torch.Generator())
    model.loss(points.to(device), targets.to(device), signal.loss).backward()
    read = time.monotonic()
    if steps is None and deadline == math.inf:
        steps = settings.end_iter
    end = deadline - min(signal.finishing_seconds, max(0, deadline - read) * 3 / 4)
    taken = train(model, signal, Schedule(math.inf if steps is None else steps, end, began=read), seed, stop)
    if (stopped := bool(stop)) and not taken:
        raise KeyboardInterrupt
    if not taken and steps != 0:
        raise ReconstructionError("Reading the input and compiling took the whole time budget. Give more time.")
    trained = time.monotonic()
    save_model(model, path := folder / "model.pth")
    # The scores are those of the file, whose tables are rounded.
    summary = signal.finish(load_model(path, device), folder) | {
        "input": source.resolve().name,
        "steps": taken,
        "cut_short": stopped,
        "samples": taken * settings.batch_size,
        "parameters": model.parameter_count,
        "model_bytes": path.stat().st_size,
    }
    ended = time.monotonic()
    summary["seconds"] = {
        "read": read - began,
        "train": trained - read,
        "finish": ended - trained,
        "total": ended - began,
    }
    write_bytes(folder / "summary.json", json.dumps(summary, indent=2).encode())
    return summary
