"""Scoring a finished run: its mesh against a reference, and its renders against photos that it never saw."""

import logging
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from recon.capture.capture import Capture
from recon.capture.listing import distinct_stems, some_of
from recon.errors import InputError
from recon.experiment.cases import Experiment
from recon.experiment.edits import replacing
from recon.experiment.folder import Folder
from recon.experiment.matching import trained_views
from recon.experiment.outputs import write_json
from recon.experiment.splits import held_out_views, holds_photos_out, load_own_split, own_split_file
from recon.files import write_bytes
from recon.metrics.evaluate import evaluate_mesh, own_reference
from recon.metrics.images import image_scores, whole_image_scores
from recon.metrics.scores import main_scores
from recon.model.model import Model
from recon.model.pictures import compare
from recon.monitor.board import log_scores
from recon.monitor.images import encoded

log = logging.getLogger(__name__)

_PHOTOS_A_LINE = 10  # of progress


def evaluate(experiment: Experiment, device: torch.device | str = "cpu") -> dict[str, Any]:
    """Also written to evaluation.json, with the mesh coloured by error as errors.ply, and renders in held_out/."""
    folder, settings, mesh = experiment.folder, experiment.settings.evaluate, experiment.folder.result()
    case = experiment.source() if experiment.given is None else None
    holds_out = settings.split != "none" and holds_photos_out(experiment, settings.split)
    capture = experiment.capture() if holds_out or settings.seen_only or settings.dtu_dir else None
    scores: dict[str, Any] = {}
    if settings.reference or settings.dtu_dir or own_reference(case) or not holds_out:
        with replacing(folder, errors := folder.root / "errors.ply"):
            scores |= evaluate_mesh(mesh, settings, case, capture, errors)
    try:
        if capture is not None and holds_out:
            scores["held_out"] = _held_out_scores(experiment, capture, folder.load(device).model)
    except InputError as error:
        # People delete the test photos of a benchmark that they only mesh.
        if experiment.settings.train.names_test_photos or not scores:
            raise
        log.warning("Only the mesh is scored. %s", error)
    with replacing(folder, path := folder.root / "evaluation.json"):
        write_json(path, scores)
    if summary := folder.finished():
        log_scores(folder.root / "logs", summary["steps"], main_scores(scores))
    return scores


def _held_out_scores(experiment: Experiment, capture: Capture, model: Model) -> dict[str, Any]:
    """Scores the test photos that the settings name, or else the case's own."""
    settings, folder, trained = experiment.settings.evaluate, experiment.folder, set(trained_views(capture, model))
    part = slice(None, None, settings.photo_step)
    if not experiment.settings.train.names_test_photos and (file := own_split_file(experiment, settings.split)):
        photos = load_own_split(experiment, file, folder.root, part)
        return _score_photos(model, photos, folder, Path("held_out", settings.split))
    asked = held_out_views(experiment, capture, settings.split)
    if not (views := [view for view in asked if view not in trained]):
        raise InputError(
            "This run trained on every photo that is to be scored. Train again with train.hold_out or "
            "train.test_photos, or unset them."
        )
    if seen := [capture.names[view] for view in asked if view in trained]:
        log.warning("Skipped %s, which the run trained on.", some_of(seen))
    return _score_photos(model, capture.select(views[part]), folder, Path("held_out"))


def _score_photos(model: Model, photos: Capture, folder: Folder, place: Path) -> dict[str, Any]:
    """Saves each render in `place`, which is within the run's folder."""
    each, renders = [], [place / name for name in render_names(photos.names)]
    for view, render in enumerate(renders):
        if view % _PHOTOS_A_LINE == 0:
            log.info("Rendering photo %d of %d.", view + 1, len(photos))
        shown = compare(model, photos, view)
        with replacing(folder, folder.root / render):
            write_bytes(folder.root / render, encoded(shown.render, ".png"))
        each.append(image_scores(shown.render, shown.photo, shown.mask))
        if photos.masks is not None:
            height, width = shown.mask.shape
            counted = np.ones((height, width), bool) if photos.ignored is None else ~photos.ignored[view]
            each[-1] |= whole_image_scores(shown.render, shown.photo, shown.mask, counted[:height, :width])
    means = {name: fmean(scores[name] for scores in each) for name in each[0]}
    by_photo = {
        name: scores | {"render": render.as_posix()}
        for name, scores, render in zip(photos.names, each, renders, strict=True)
    }
    return means | {"photos": list(photos.names), "by_photo": by_photo}


def render_names(names: tuple[str, ...]) -> list[Path]:
    """Returns each photo's name with the suffix .png, which is added to its own where two would be alike."""
    paths = [Path(*(part for part in Path(name).parts if part not in ("..", Path(name).anchor))) for name in names]
    return [Path(f"{stem}.png") for stem in distinct_stems([path.as_posix() for path in paths])]
