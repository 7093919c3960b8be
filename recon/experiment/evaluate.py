"""Scoring a finished run: its mesh against a reference, and its renders against photos that it never saw."""

from statistics import fmean
from typing import Any

import torch

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.experiment.cases import Experiment
from recon.experiment.edits import replacing
from recon.experiment.matching import trained_views
from recon.experiment.outputs import write_json
from recon.metrics.evaluate import evaluate_mesh, own_reference
from recon.metrics.images import image_scores
from recon.model.pictures import compare


def evaluate(experiment: Experiment, device: torch.device | str = "cpu") -> dict[str, Any]:
    """Also written to evaluation.json, with the mesh coloured by error as errors.ply."""
    folder, settings, mesh = experiment.folder, experiment.settings.evaluate, experiment.folder.result()
    case = experiment.source() if experiment.given is None else None
    holds_out = experiment.settings.train.hold_out > 0
    capture = experiment.capture() if holds_out or settings.seen_only or settings.dtu_dir else None
    scores: dict[str, Any] = {}
    if settings.reference or settings.dtu_dir or own_reference(case) or not holds_out:
        with replacing(folder, errors := folder.root / "errors.ply"):
            scores |= evaluate_mesh(mesh, settings, case, capture, errors)
    if capture is not None and holds_out:
        scores["held_out"] = _held_out_scores(experiment, capture, device)
    with replacing(folder, path := folder.root / "evaluation.json"):
        write_json(path, scores)
    return scores


def _held_out_scores(experiment: Experiment, capture: Capture, device: torch.device | str) -> dict[str, Any]:
    model = experiment.folder.load(device).model
    views = sorted(set(range(len(capture))) - set(trained_views(capture, model)))
    if not views:
        raise InputError("This run trained on every photo. Train again with train.hold_out, or unset it.")
    comparisons = (compare(model, capture, view) for view in views)
    each = [image_scores(view.render, view.photo, view.mask) for view in comparisons]
    means = {name: fmean(scores[name] for scores in each) for name in each[0]}
    return means | {"photos": [capture.names[view] for view in views]}
