"""Checkpoints: a model, and what training needs to go on."""

import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter

from recon.errors import InputError
from recon.extensions import Extensions
from recon.fields.volume import Volume
from recon.geometry.rig import Rig
from recon.model.archive import read_archive, write_archive
from recon.model.migrations import from_format_1
from recon.model.model import Model, ModelFrame, ModelSettings

FORMAT_VERSION = 2


class DamagedCheckpointError(InputError):
    """A file that is not a whole checkpoint, so that an older one may stand in for it."""


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    training: dict[str, Any]  # `Trainer.state_dict()`
    history: dict[str, Any] = field(default_factory=dict)  # the run's curves and times so far


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    model, frame = checkpoint.model, checkpoint.model.frame
    stored = {
        "format_version": FORMAT_VERSION,
        "settings": asdict(model.settings),
        "names": list(frame.names),
        "to_world": frame.to_world.tolist(),
        "support": None if frame.support is None else frame.support.tolist(),
        "is_shaped": frame.is_shaped,
        "is_hurried": frame.is_hurried,
        "is_baked": frame.is_baked,
        "footprint": model.rig.footprint,
        "sharpness": model.sharpness,
        # Copies, because a view would bring the optimiser's whole buffer with it.
        "weights": {name: value.to("cpu", copy=True) for name, value in model.state_dict().items()},
        "training": checkpoint.training,
        "history": checkpoint.history,
    }
    write_archive(stored, path)


def load_checkpoint(
    path: Path, device: torch.device | str = "cpu", extensions: Extensions = Extensions()
) -> Checkpoint:
    stored = _read(path)
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if version is None:
        raise InputError(f"{path} was not written by recon, whose model differs from NeuS's. Train the case again.")
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path} has format {version}, and this recon reads 1 to {FORMAT_VERSION}. Upgrade recon.")
    try:
        stored = from_format_1(stored) if version == 1 else stored
        checkpoint = Checkpoint(_model(stored, extensions), stored["training"], stored.get("history", {}))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} does not hold a model of this recon ({error}). Train the case again.") from error
    checkpoint.model.to(device)
    return checkpoint


def _read(path: Path) -> Any:
    try:
        return read_archive(path)
    except MemoryError:
        raise
    except Exception as error:
        cause = "it holds more than tensors" if isinstance(error, pickle.UnpicklingError) else error
        raise DamagedCheckpointError(f"{path} is not a whole checkpoint ({cause}). Use another.") from error


def _model(stored: dict[str, Any], extensions: Extensions) -> Model:
    weights, support = stored["weights"], None if stored["support"] is None else np.array(stored["support"])
    flags = (stored.get(name, False) for name in ("is_shaped", "is_hurried", "is_baked"))
    model = Model(
        TypeAdapter(ModelSettings).validate_python(stored["settings"]),
        Volume(*(weights[f"field.start.{name}"] for name in ("grid", "lower", "voxel"))),
        Rig(weights["rig.unproject"], weights["rig.centres"], stored["footprint"]),
        ModelFrame(tuple(stored["names"]), np.array(stored["to_world"]), support, *flags),
        extensions=extensions,
    )
    model.load_state_dict(weights)
    model.sharpness = stored["sharpness"]
    return model
