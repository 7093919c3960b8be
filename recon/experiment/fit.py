"""A fit in a run's folder."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from recon.experiment.cases import Experiment
from recon.experiment.clock import Clock
from recon.experiment.settings import conf_text
from recon.experiment.signals import Stopped, StopRequest, on_stop_signals
from recon.files import write_bytes
from recon.fitting.run import check_places, fit

_EXIT_SECONDS = 1.0  # of a time budget


def fit_run(experiment: Experiment, device: torch.device, steps: int | None, clock: Clock) -> dict[str, Any]:
    """The experiment's case is the input. An earlier run is set aside only once this one has its results."""
    source, folder, settings = Path(experiment.case).expanduser(), experiment.folder, experiment.settings
    check_places(source, root := folder.root)
    stop, seed = StopRequest(), settings.train.seed
    with folder.claimed(), TemporaryDirectory(prefix=".fit.", dir=root) as scratch, on_stop_signals(stop):
        deadline = clock.after(1) - _EXIT_SECONDS
        summary = fit(source, settings.fit, scratch, device, steps=steps, seed=seed, deadline=deadline, stop=stop)
        results = sorted(Path(scratch).iterdir())
        folder.set_aside_run(path.name for path in results)
        for path in results:
            path.rename(root / path.name)
        write_bytes(folder.conf, conf_text(settings).encode(errors="replace"))
    if stop:
        raise Stopped(f"Stopped at step {summary['steps']}. The model so far is in {root}.")
    return summary
