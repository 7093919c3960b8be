"""A fit in a run's folder."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from recon.errors import InputError
from recon.experiment.cases import Experiment
from recon.experiment.clock import Clock
from recon.experiment.settings import conf_text
from recon.files import write_bytes
from recon.fitting.run import fit

_EXIT_SECONDS = 1.0  # of a time budget


def fit_run(experiment: Experiment, device: torch.device, steps: int | None, clock: Clock) -> dict[str, Any]:
    """The experiment's case is the input. An earlier run is set aside only once this one has its results."""
    source, folder, settings = Path(experiment.case).expanduser(), experiment.folder, experiment.settings
    if not source.exists():
        raise InputError(f"{source} does not exist. Give --input an image, a folder of textures or a mesh.")
    if source.resolve().is_relative_to(root := folder.root.resolve()) or root.is_relative_to(source.resolve()):
        raise InputError(f"The results in {folder.root} would be mixed with the input {source}. Change --base_exp_dir.")
    with folder.claimed(), TemporaryDirectory(prefix=".fit.", dir=root) as scratch:
        deadline = clock.after(1) - _EXIT_SECONDS
        summary = fit(
            source, settings.fit, Path(scratch), device, steps=steps, seed=settings.train.seed, deadline=deadline
        )
        results = sorted(Path(scratch).iterdir())
        folder.set_aside_run(path.name for path in results)
        for path in results:
            path.rename(root / path.name)
        write_bytes(folder.conf, conf_text(settings).encode(errors="replace"))
    return summary
