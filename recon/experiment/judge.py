"""The verdict on a run: at its end, or again on one that is finished."""

from dataclasses import replace

import trimesh

from recon.experiment.cases import Experiment
from recon.experiment.matching import as_trained, trained_views
from recon.monitor.judging.evidence import Evidence
from recon.monitor.verdict import Effort
from recon.stereo.photos import prepare_photos
from recon.training.model import Model
from recon.training.schedule import planned_steps
from recon.training.settings import TrainSettings

_STEPS_FROM_A_SPHERE = 50_000  # a sixth of NeuS's, by which its annealing ends


def effort_of(
    settings: TrainSettings, model: Model, steps: int, covered_pixels: int, is_cut_short: bool, is_timed: bool
) -> Effort:
    usual = TrainSettings().shaping_steps
    needed = planned_steps(replace(settings, end_iter=None), covered_pixels, model.frame.is_shaped)
    # Shaping takes no more steps than training.
    needed = _STEPS_FROM_A_SPHERE if model.settings.start == "sphere" else max(needed, settings.shaping_steps)
    is_short = steps < needed and (is_timed or settings.end_iter is not None)
    return Effort(steps, is_short, is_cut_short, settings.shaping_steps >= usual)


def evidence_again(experiment: Experiment) -> Evidence:
    """Of mesh.ply, as it is now."""
    mesh, model = trimesh.load_mesh(experiment.folder.result(), process=False), experiment.folder.load().model
    capture = (capture := experiment.capture()).select(trained_views(capture, model))
    return Evidence(mesh, as_trained(capture, model), prepare_photos(capture, model.device), model)
