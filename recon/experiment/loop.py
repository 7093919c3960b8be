"""Training's steps, with checkpoints, validation and previews on the way."""

import math
import time
from dataclasses import replace

from recon.errors import ReconstructionError
from recon.experiment.session import Session, dispensable
from recon.experiment.signals import StopRequest
from recon.mesh.ply import write_ply
from recon.monitor.events import Measured
from recon.training.schedule import Schedule, planned_steps
from recon.training.trainer import Trainer

_ENOUGH = 0.25  # of the planned steps; a time budget that leaves fewer has cut the run short


def schedule_for(trainer: Trainer, deadline: float) -> Schedule:
    """`end_iter` steps at most. Without it, as many as fit the deadline, or else as the run was meant to have."""
    settings, step, progress = trainer.settings, trainer.step, trainer.progress
    if settings.end_iter is not None:
        return Schedule(settings.end_iter, deadline, min(progress, step / max(settings.end_iter, 1)))
    if deadline < math.inf:
        return Schedule(math.inf, deadline, progress)
    # `progress` is where the last step began. Keeping its pace also serves a run that was begun under a budget.
    if step and progress:
        return Schedule(round((step - 1) / progress))
    return Schedule(planned_steps(settings, trainer.pool.covered_pixels, trainer.model.frame.is_shaped))


def take_steps(session: Session, schedule: Schedule, stop: StopRequest) -> bool:
    """Whether the schedule's end was reached. Raises ReconstructionError, before saving, if training diverges."""
    trainer, settings = session.trainer, session.trainer.settings
    first, done = trainer.step + 1, schedule.progress(trainer.step)
    # NeuS's networks may take days, which the first steps must tell.
    is_slow = not trainer.model.settings.is_light
    early = (first, first + 2) if is_slow else ()
    rays, measured = trainer.rays, time.monotonic()
    while done < 1 and not stop:
        statistics = trainer.advance(done)
        if (step := trainer.step) == first:
            # Compiling kernels must not use up the warm-up, nor a long last step pass the deadline.
            now = time.monotonic()
            last_step = (now - measured) * is_slow
            schedule = replace(schedule, began=now, deadline=schedule.deadline - last_step)
        done = schedule.progress(step)
        saves = done == 1 or bool(stop) or step % settings.save_freq == 0
        # Reading a value makes a GPU wait, so it is not done at every step. Adam drops gradients that are not finite.
        if saves or step % settings.report_freq == 0 or step in early:
            values = {tag: float(value) for tag, value in statistics.items()}
            if not math.isfinite(values["Loss/loss"]) or (saves and not _is_finite(trainer)):
                raise ReconstructionError(
                    f"The loss is not finite at step {step}. Likely causes: learning rates or loss weights that are "
                    "too high."
                )
            values["Statistics/rays_per_second"] = (trainer.rays - rays) / max(time.monotonic() - measured, 1e-6)
            rays, measured, session.history.curves[step] = trainer.rays, time.monotonic(), values
            session.emit(Measured(step, done, values))
        if done < 1 and not stop:
            _keep_track(session)
    if done == 1:
        planned = planned_steps(settings, trainer.pool.covered_pixels, trainer.model.frame.is_shaped)
        is_cut_short = schedule.deadline < math.inf and trainer.step < _ENOUGH * planned
        # Such a run is left at its place in the full schedule, from where it can go on.
        trainer.progress = max(trainer.step - 1, 0) / planned if is_cut_short else 1.0
    return done == 1


def _is_finite(trainer: Trainer) -> bool:
    return all(weights.detach().sum().isfinite() for weights in trainer.model.parameters())


def _keep_track(session: Session) -> None:
    step, settings = session.trainer.step, session.trainer.settings
    if step % settings.val_freq == 0:
        with session.clock.stage("monitor"):
            session.validate()
    if step % settings.val_mesh_freq == 0:
        with session.clock.stage("monitor"), dispensable("A preview"):
            write_ply(session.preview(), session.experiment.folder.numbered_mesh(step, preview=True))
    if step % settings.save_freq == 0:
        session.save()
