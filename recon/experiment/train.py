"""The main job: from a case to a mesh, with checkpoints and validation on the way."""

import logging
import math
import shutil
import time
from contextlib import closing
from typing import Any

import torch

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.experiment.cases import Experiment
from recon.experiment.clock import Clock
from recon.experiment.folder import Folder
from recon.experiment.outputs import write_json, write_validation
from recon.experiment.settings import conf_text
from recon.files import atomic_path, write_bytes
from recon.mesh.export import export
from recon.mesh.ply import write_ply
from recon.monitor.board import Board
from recon.monitor.progress import Progress
from recon.stereo.photos import prepare_photos
from recon.training.begin import begin
from recon.training.checkpoint import Checkpoint
from recon.training.meshing import MeshSettings, mesh_of
from recon.training.pictures import compare
from recon.training.schedule import Schedule, planned_steps
from recon.training.trainer import Trainer

log = logging.getLogger(__name__)

_STEREO_SHARE = 0.3  # of a time budget
_PREVIEW = MeshSettings(128)
_SCORED_VIEWS = 4


def train(
    experiment: Experiment,
    device: torch.device | str = "cpu",
    resume: bool = False,
    checkpoint_name: str | None = None,
    clock: Clock | None = None,
) -> dict[str, Any]:
    """Leaves the results in the experiment's folder, and returns the summary. `resume` goes on where there is a run."""
    clock, folder, settings = clock or Clock(), experiment.folder, experiment.settings
    experiment.source()  # a case that is not found must not leave a folder
    with folder.claimed():
        resumed = folder.load(device, checkpoint_name) if checkpoint_name or (resume and folder.checkpoints()) else None
        with clock.stage("load"):
            capture = experiment.capture()
            if resumed is None:
                capture = experiment.for_training(capture)
            elif len(views := experiment.trained_views(capture, resumed.model)) < len(capture):
                capture = capture.select(views)
        with clock.stage("start"):
            trainer = _trainer(experiment, capture, resumed, torch.device(device), clock)
        del resumed
        write_bytes(folder.conf, conf_text(settings).encode())
        deadline, mesh_settings = clock.plan_finish(trainer.model, settings.mesh)
        steps = planned_steps(settings.train, trainer.pool.covered_pixels)
        stretched = deadline < math.inf and settings.train.end_iter is None
        schedule = Schedule(math.inf if stretched else steps, deadline, trainer.progress)
        with closing(Board(folder.root / "logs", trainer.step, conf_text(settings))) as board:
            with clock.stage("train"):
                _run(experiment, capture, trainer, schedule, board)
            return _finish(experiment, capture, trainer, mesh_settings, board, clock)


def _trainer(
    experiment: Experiment, capture: Capture, resumed: Checkpoint | None, device: torch.device, clock: Clock
) -> Trainer:
    settings, photos = experiment.settings, prepare_photos(capture, device)
    if resumed is None:
        log.info("Finding a starting surface in %d photos.", len(capture))
        model = begin(capture, photos, settings.model, settings.train, clock.after(_STEREO_SHARE))
        experiment.folder.set_aside_results()
        return Trainer(model, capture, photos, settings.train)
    if resumed.model.settings != settings.model:
        raise InputError(
            f"The conf's model section differs from the checkpoint's. Go on with --conf {experiment.folder.conf}, "
            "or train again without --is_continue."
        )
    trainer = Trainer(resumed.model, capture, photos, settings.train)
    trainer.load_state_dict(resumed.training)
    log.info("Going on from step %d.", trainer.step)
    return trainer


def _run(experiment: Experiment, capture: Capture, trainer: Trainer, schedule: Schedule, board: Board) -> None:
    folder, settings, model = experiment.folder, trainer.settings, trainer.model
    rays, reported = trainer.rays, time.monotonic()
    with closing(Progress(done := schedule.progress(trainer.step))) as progress:
        while done < 1:
            statistics = trainer.advance(done)
            step, done = trainer.step, schedule.progress(trainer.step)
            if step % settings.report_freq == 0 or done == 1:
                values = {tag: float(value) for tag, value in statistics.items()}
                now = time.monotonic()
                board.scalars(step, values | {"Statistics/rays_per_second": (trainer.rays - rays) / (now - reported)})
                progress.update(step, done, values["Statistics/psnr"])
                rays, reported = trainer.rays, now
            if done == 1:
                break
            if step % settings.save_freq == 0:
                folder.save(Checkpoint(model, trainer.state_dict()))
            if step % settings.val_freq == 0:
                _validate(experiment, capture, trainer, [step // settings.val_freq % len(capture)], board)
            if step % settings.val_mesh_freq == 0:
                write_ply(mesh_of(model, _PREVIEW), folder.numbered_mesh(step, preview=True))
    trainer.progress = 1.0
    folder.save(Checkpoint(model, trainer.state_dict()))


def _validate(experiment: Experiment, capture: Capture, trainer: Trainer, views: list[int], board: Board) -> float:
    """Writes the views' images, and returns their mean PSNR on the object."""
    from recon.metrics.images import psnr

    capture, scores = experiment.as_trained(capture, trainer.model), []
    for view in views:
        comparison = compare(trainer.model, capture, view, trainer.settings.validate_resolution_level)
        write_validation(experiment.folder, trainer.step, view, comparison)
        if (comparison.mask > 127).any():
            scores.append(psnr(comparison.render, comparison.photo, comparison.mask))
    board.images(trainer.step, comparison)
    return sum(scores) / max(len(scores), 1)


def _finish(
    experiment: Experiment, capture: Capture, trainer: Trainer, settings: MeshSettings, board: Board, clock: Clock
) -> dict[str, Any]:
    folder, model = experiment.folder, trainer.model
    with clock.stage("mesh"):
        mesh = mesh_of(model, settings)
        write_ply(mesh, folder.numbered_mesh(trainer.step))
        with atomic_path(folder.mesh) as temporary:
            shutil.copyfile(folder.numbered_mesh(trainer.step), temporary)
    with clock.stage("validate"):
        views = sorted({len(capture) * share // _SCORED_VIEWS for share in range(_SCORED_VIEWS)})
        psnr = _validate(experiment, capture, trainer, views, board)
    with clock.stage("print"):
        _leave_print(folder, mesh, experiment.as_trained(capture, model), experiment)
    summary = {
        "steps": trainer.step,
        "rays": trainer.rays,
        "seconds": {name: round(spent, 2) for name, spent in (clock.seconds | {"total": clock.elapsed}).items()},
        "psnr": round(psnr, 2),
        "parameters": sum(weights.numel() for weights in model.parameters()),
        "sdf_parameters": sum(weights.numel() for weights in model.field.parameters()),
        "faces": len(mesh.faces),
        "views": len(capture),
        "masks": capture.masks is not None,
        "size": mesh.extents.tolist(),
        "millimetres_per_unit": capture.millimetres_per_unit,
        "mesh_resolution": settings.resolution_for(model),
        "device": str(model.device),
    }
    write_json(folder.root / "summary.json", summary)
    return summary


def _leave_print(folder: Folder, mesh: Any, capture: Capture, experiment: Experiment) -> None:
    """The mesh is the result, so a print that cannot be made does not fail the run."""
    try:
        report = export(mesh, capture, folder.root / "print.3mf", experiment.settings.export.quick())
        write_bytes(folder.root / "print.json", report.to_json().encode())
    except InputError as error:
        log.warning("No print.3mf was written. %s", error)
