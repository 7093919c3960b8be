"""The main job: from a case or a checkpoint to a finished run."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from recon.capture.capture import Capture
from recon.config.settings import RESULT_SECTIONS, Settings, conf_text, differing, shared_entries
from recon.encoding import tiny_cuda
from recon.encoding.plan import plan_encoder
from recon.errors import InputError, ReconstructionError
from recon.experiment.budget import Plan, plan_finish
from recon.experiment.cases import Experiment
from recon.experiment.clock import Clock
from recon.experiment.finish import finish, leave_unfinished
from recon.experiment.loop import schedule_for, take_steps
from recon.experiment.matching import trained_views
from recon.experiment.session import RunHistory, Session
from recon.experiment.signals import Stopped, StopRequest, on_stop_signals, resumable
from recon.experiment.splits import SPLIT_SETTINGS, Split, training_views
from recon.extensions import is_code
from recon.files import write_bytes
from recon.model.checkpoint import Checkpoint
from recon.monitor.board import Board
from recon.monitor.events import Listener
from recon.monitor.progress import Progress
from recon.stereo.photos import prepare_photos
from recon.training.begin import begin
from recon.training.objective import Objective
from recon.training.trainer import Trainer

log = logging.getLogger(__name__)

_START_SHARE = 0.45  # of a time budget
_MOST_ROLLBACKS = 3


@dataclass(frozen=True)
class Start:
    """Where a run starts from."""

    resume: bool = False  # the folder's newest whole checkpoint, if it has one
    checkpoint: str | None = None  # this one instead


def train(
    experiment: Experiment,
    device: torch.device,
    start: Start,
    clock: Clock,
    heard: Sequence[str],
    listeners: Sequence[Listener] = (),
    on_load: Callable[[Capture], object] | None = None,
) -> dict[str, Any]:
    """Leaves the results in the experiment's folder, and returns the summary. `heard` is a `hearing()`."""
    experiment.check_places()
    _check_method(experiment.settings)
    folder, stop = experiment.folder, StopRequest()
    with folder.claimed():
        summary = experiment.finished() if start == Start(resume=True) else None
        if summary is not None:
            if not experiment.has_same_files():
                trained_views(experiment.capture(with_photos=False), folder.load().model)
            log.info("The run in %s is finished already. A higher --end_iter trains it further.", folder.root)
        else:
            session = _open(experiment, device, start, clock, on_load)
            with on_stop_signals(stop), resumable():
                summary = _train_until_sound(session, stop, heard, listeners)
    if stop:
        raise Stopped(f"Stopped after finishing {folder.mesh}.")
    if summary["failure"]:
        raise ReconstructionError(f"{summary['failure']} The run failed, but its mesh is kept: see {folder.report}.")
    return summary


def _check_method(settings: Settings) -> None:
    """Before the photos are read. One conf may also serve `fit`, but one that changes only that is a mistake."""
    if not is_code(settings.model.encoder.kind):
        plan_encoder(settings.model.encoder)
    if (unused := differing(settings, Settings(), ("fit",))) and settings.model == Settings().model:
        raise InputError(f"{unused[0]} is for --mode fit --input PATH. To reconstruct, set keys of model.encoder.")


def _open(
    experiment: Experiment,
    device: torch.device,
    start: Start,
    clock: Clock,
    on_load: Callable[[Capture], object] | None,
) -> Session:
    """Nothing of an earlier run is moved until this one is ready to train, or has loaded its photos differently."""
    folder = experiment.folder
    with clock.stage("load"):
        resumed = folder.load(device, start.checkpoint) if start.checkpoint else None
        if start == Start(resume=True) and (resumed := folder.newest(device)) is None:
            log.info("%s holds no checkpoint to go on from, so training starts anew.", folder.root)
        is_own = not start.checkpoint or folder.owns(start.checkpoint)
        set_aside: Callable[..., None] = folder.set_aside_run
        if resumed is not None and is_own:
            _refuse_relabelling(experiment, resumed)
            experiment.check_input()
            set_aside = partial(folder.set_aside_after, resumed.training["step"])
        with experiment.cache(is_new_run=resumed is None) as cache:
            split = _photos_to_train_on(experiment, resumed, cache)
            if cache != folder.root:
                folder.take_cache(cache, set_aside)
        if on_load is not None:
            on_load(split.training)
        fingerprint = experiment.fingerprint
    session = _session(experiment, split, resumed, device, clock)
    set_aside()
    write_bytes(folder.fingerprint, f"{fingerprint}\n".encode())
    write_bytes(folder.conf, conf_text(experiment.settings).encode(errors="replace"))
    if not is_own:
        session.save()
    return session


def _refuse_relabelling(experiment: Experiment, resumed: Checkpoint) -> None:
    """Settings that shape no step must not be recorded as the result's."""
    step, end = resumed.training["step"], experiment.settings.train.end_iter
    steps_remain = step < end if end is not None else step == 0 or resumed.training["progress"] < 1
    if steps_remain or not experiment.folder.conf.is_file():
        return
    changed = experiment.changed_settings(("dataset", "train"))
    if changed := [key for key in changed if key != "train.end_iter" or end != step]:
        raise InputError(
            f"The run in {experiment.folder.root} has no steps left, so another {', '.join(changed)} would have no "
            f"effect. Give an --end_iter above {step}, or train again without --is_continue."
        )


def _photos_to_train_on(experiment: Experiment, resumed: Checkpoint | None, cache: Path) -> Split:
    if resumed is None:
        capture = experiment.load(cache)
        return Split.of(experiment, capture, training_views(experiment, capture), cache)
    trained = replace(experiment.settings, model=resumed.model.settings)
    if changed := differing(experiment.settings, trained, ("model",)):
        raise InputError(
            f"The checkpoint was trained with another {', '.join(changed)}. Repeat the run's --conf and --set, or "
            "train again without --is_continue."
        )
    capture = experiment.load(cache)
    views = trained_views(capture, resumed.model)
    changed = [key for key in experiment.changed_settings(("train",)) if key in SPLIT_SETTINGS]
    if changed and training_views(experiment, capture) != views:
        raise InputError(
            f"The checkpoint was trained on other photos than {', '.join(changed)} would choose. Repeat the run's own "
            "value, or train again without --is_continue."
        )
    return Split.of(experiment, capture, views, cache)


def _session(
    experiment: Experiment,
    split: Split,
    resumed: Checkpoint | None,
    device: torch.device,
    clock: Clock,
    history: RunHistory | None = None,
) -> Session:
    history = history or RunHistory(**(resumed.history if resumed else {}))
    capture, settings, share = split.training, experiment.settings.train, 0.5**history.rollbacks
    rates = {name: rate * share for name, rate in vars(settings).items() if name.endswith("learning_rate") and rate}
    with clock.stage("start"):
        photos = prepare_photos(capture, device)
        method, deadline = experiment.settings.model, clock.after(_START_SHARE)
        model = resumed.model if resumed else begin(capture, photos, method, settings, deadline, experiment.extensions)
        if experiment.tinycudann:
            tiny_cuda.use_in(model)
        trainer = Trainer(Objective(model, photos, replace(settings, **rates)))
        # Compiles the field's kernels, which is no cost of the first preview.
        trainer.model.field.sdf(torch.zeros(1, 3, device=device))
    if resumed is not None:
        trainer.load_state_dict(resumed.training)
        log.info("Going on from step %d.", trainer.step)
    history.curves = {step: values for step, values in history.curves.items() if step <= trainer.step}
    return Session(experiment, split, photos, trainer, clock, history)


def _train_until_sound(
    session: Session, stop: StopRequest, heard: Sequence[str], listeners: Sequence[Listener]
) -> dict[str, Any]:
    experiment, clock, settings = session.experiment, session.clock, session.experiment.settings
    while True:
        with clock.stage("monitor"):
            board = Board(experiment.folder.root / "logs", session.trainer.step, conf_text(settings))
            board.describe(_hyperparameters(experiment))
        try:
            with closing(Progress()) as progress:
                session.listeners, session.heard = (board, progress, *listeners), heard
                plan = _train(session, stop)
        except ReconstructionError as error:
            if session.history.rollbacks == _MOST_ROLLBACKS:
                raise ReconstructionError(f"{error} Halving the rates {_MOST_ROLLBACKS} times did not help.") from error
            log.warning("%s Rolling back, with half the learning rates.", error)
        else:
            return finish(session, plan)
        device = session.trainer.model.device
        history = replace(session.history, rollbacks=session.history.rollbacks + 1)
        session = _session(experiment, session.split, experiment.folder.newest(device), device, clock, history)


def _hyperparameters(experiment: Experiment) -> dict[str, Any]:
    entries = shared_entries(experiment.settings, names_only=True)
    return {"case": experiment.name} | {key: entries[key] for key in entries if key.split(".")[0] in RESULT_SECTIONS}


def _train(session: Session, stop: StopRequest) -> Plan:
    trainer, settings = session.trainer, session.experiment.settings
    if trainer.step == 0 and not settings.model.is_own_sphere:  # a network's ball is slow to mesh
        with session.clock.stage("monitor"):
            session.preview()
    plan = plan_finish(session.clock, trainer.model, session.capture.cameras, settings)
    with session.clock.stage("train"):
        if not take_steps(session, schedule_for(trainer, plan.deadline), stop):
            raise Stopped(leave_unfinished(session))
    return plan
