"""Matching a checkpoint's model to the photos of a capture."""

from dataclasses import replace

import numpy as np

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.geometry.rig import Rig
from recon.model.model import Model

_TOLERANCE = 1e-4  # relative


def trained_views(capture: Capture, model: Model) -> list[int]:
    """Which of the capture's photos the model was trained on."""
    by_name = {name: view for view, name in enumerate(capture.names)}
    views = [by_name[name] for name in model.frame.names if name in by_name]
    if len(views) < len(model.frame.names) or not _same_geometry(capture, views, model):
        raise InputError(
            "The checkpoint was trained on other photos, bounds, cameras or photo sizes. Restore the case and the "
            "dataset settings, or start a new training run."
        )
    return views


def as_trained(capture: Capture, model: Model) -> Capture:
    """The capture with the poses that training corrected."""
    views = trained_views(capture, model)
    corrected = model.rig.corrected(capture.cameras.select(views))
    rotations, centres = capture.cameras.rotations.copy(), capture.cameras.centres.copy()
    rotations[views], centres[views] = corrected.rotations, corrected.centres
    return replace(capture, cameras=replace(capture.cameras, rotations=rotations, centres=centres))


def _same_geometry(capture: Capture, views: list[int], model: Model) -> bool:
    if np.abs(capture.to_world - model.frame.to_world).max() > _TOLERANCE * np.linalg.norm(capture.to_world[0, :3]):
        return False
    return all(
        bool(((now - then.cpu()).norm(dim=1) <= _TOLERANCE * now.norm(dim=1)).all())
        for now, then in zip(Rig.of(capture.cameras.select(views)).given(), model.rig.given(), strict=True)
    )
