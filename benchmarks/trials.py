"""Training many variants of the field from one starting surface, and scoring them."""

import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from recon.config.settings import settings_from
from recon.encoding.encoder import Encoder
from recon.mesh.ply import write_ply
from recon.metrics.evaluate import evaluate_mesh
from recon.metrics.settings import EvaluationSettings
from recon.model.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from recon.model.meshing import mesh_of
from recon.model.model import Model
from recon.stereo.photos import GreyPhotos
from recon.training.objective import Objective
from recon.training.trainer import Trainer

Variant = Mapping[str, Any]  # settings by dotted key

_TURN = 24  # steps; a GPU's host waits once in each
_PACED_STEPS = 24
_SAMPLES = 100_000


@dataclass(frozen=True)
class Start:
    """A case before training: stereo and shaping are the same for every variant, and are done once."""

    photos: GreyPhotos
    model: Model

    def trainer(self, variant: Variant, seed: int) -> Trainer:
        settings, begun = settings_from({**variant, "train.seed": seed, "train.gpu_batches": 1}), self.model
        torch.manual_seed(seed)
        rig = type(begun.rig)(begun.rig.unproject, begun.rig.centres, begun.rig.footprint)
        model = Model(settings.model, begun.field.start, rig, begun.frame).to(begun.device)
        kept = ("rig", "exposures", "colours") if begun.frame.is_shaped else ("rig",)
        model.load_state_dict({name: own for name, own in begun.state_dict().items() if name.startswith(kept)}, False)
        return Trainer(Objective(model, self.photos, settings.train))


def paces(trainers: Sequence[Trainer]) -> list[float]:
    """The CPU-seconds of each one's step. They take turns, so that a busy host slows them alike."""
    spent = [[0.0] * 3 for _ in trainers]
    for turn in range(3):
        for own, trainer in zip(spent, trainers, strict=True):
            began = time.process_time()
            for _ in range(_PACED_STEPS):
                trainer.advance(0.5)
            own[turn] = (time.process_time() - began) / _PACED_STEPS
    return [min(own) for own in spent]


def train_together(trainers: Sequence[Trainer], steps: Sequence[int]) -> None:
    """In turns. On CUDA each has a stream of its own, since one fills little of a GPU."""
    streams = [torch.cuda.Stream() if trainer.model.device.type == "cuda" else None for trainer in trainers]
    if any(streams):
        torch.cuda.synchronize()
    for first in range(0, max(steps), _TURN):
        for trainer, count, stream in zip(trainers, steps, streams, strict=True):
            with torch.cuda.stream(stream) if stream else nullcontext():
                for step in range(first, min(first + _TURN, count)):
                    trainer.advance(step / count)
    if any(streams):
        torch.cuda.synchronize()


def keep(trainer: Trainer, path: Path) -> None:
    save_checkpoint(Checkpoint(trainer.model, {}), path)


def scores(checkpoint: Path, truth: Path) -> dict[str, float]:
    """On the CPU. The checkpoint and its mesh are deleted."""
    model, mesh = load_checkpoint(checkpoint).model, checkpoint.with_suffix(".ply")
    write_ply(mesh_of(model), mesh)
    found = evaluate_mesh(mesh, EvaluationSettings(reference=str(truth), samples=_SAMPLES))
    checkpoint.unlink(), mesh.unlink()
    assert isinstance(model.field.encoder, Encoder)
    tables = [band.table for band in model.field.encoder.bands if band.table is not None]
    return {name: found[name] for name in ("chamfer", "normal_deg", "stray")} | {
        "tables": sum(t.numel() for t in tables)
    }
