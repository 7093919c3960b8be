"""A fit in a run's folder."""

import logging
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from recon.config.settings import Settings, conf_text, differing
from recon.errors import InputError
from recon.experiment.cases import Experiment
from recon.experiment.clock import Clock
from recon.experiment.signals import Stopped, StopRequest, on_stop_signals
from recon.files import write_bytes
from recon.fitting.run import RESULTS, check_places, fit

log = logging.getLogger(__name__)

_EXIT_SECONDS = 1.0  # of a time budget


def _check_sections(settings: Settings) -> None:
    """One conf may serve both modes, but one that changes only reconstruction was given by mistake."""
    changed = differing(settings, Settings(), ("model", "train"))
    if not (unused := [key for key in changed if key not in ("train.end_iter", "train.seed")]):
        return
    cause = f"{unused[0]} is for reconstruction, and a fit reads the section fit"
    if settings.fit == Settings().fit:
        raise InputError(f"{cause}. Set a key such as fit.encoder.kind, or give a conf such as fit/image_grid.")
    log.warning("%s.", cause)


def fit_run(experiment: Experiment, device: torch.device, clock: Clock) -> dict[str, Any]:
    """The experiment's case is the input. An earlier run is set aside only once this one has its results."""
    source, folder, settings = Path(experiment.case).expanduser(), experiment.folder, experiment.settings
    _check_sections(settings)
    check_places(source, root := folder.root)
    stop, seed, steps = StopRequest(), settings.train.seed, settings.train.end_iter
    with folder.claimed(), TemporaryDirectory(prefix=".fit.", dir=root) as scratch, on_stop_signals(stop):
        deadline = clock.after(1) - _EXIT_SECONDS
        how = partial(fit, steps=steps, seed=seed, deadline=deadline, stop=stop, tinycudann=experiment.tinycudann)
        summary = how(source, settings.fit, scratch, device)
        folder.set_aside_run(RESULTS)
        for path in sorted(Path(scratch).iterdir()):
            path.rename(root / path.name)
        write_bytes(folder.conf, conf_text(settings).encode(errors="replace"))
    if stop:
        raise Stopped(f"Stopped at step {summary['steps']}. The model so far is in {root}.")
    return summary
