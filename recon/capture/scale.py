"""Real units from measures of the object, which only its finished mesh can be held against."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from recon.capture.capture import Capture
from recon.capture.settings import CaptureSettings
from recon.geometry.depth_maps import DepthSurface, ray_steps

_MOST_VIEWS, _MOST_ERROR = 48, 0.04  # of the maps' own scale


def with_measured_scale(
    capture: Capture, world_vertices: Float[np.ndarray, "n 3"], settings: CaptureSettings
) -> Capture:
    """The capture with the units in which the mesh is `object_height_mm` tall, or else lies where a sensor found it."""
    if settings.object_height_mm is None or capture.up is None:
        return _with_sensed_scale(capture, world_vertices)
    up = capture.to_world[:3, :3] @ capture.up
    height = np.ptp(world_vertices @ up) / np.linalg.norm(up)
    return replace(capture, millimetres_per_unit=float(settings.object_height_mm / height))


def _with_sensed_scale(capture: Capture, world_vertices: Float[np.ndarray, "n 3"]) -> Capture:
    """Depth maps tell their scale less well among themselves than against the mesh."""
    priors = capture.priors
    if priors is None or priors.depths is None or not priors.gives_size or capture.millimetres_per_unit is None:
        return capture
    cameras, to_sphere, ratios = priors.cameras(capture.cameras), np.linalg.inv(capture.to_world), []
    vertices = world_vertices @ to_sphere[:3, :3].T + to_sphere[:3, 3]
    for view in cameras.spread_views(_MOST_VIEWS):
        camera, sheet = cameras.select([view]), DepthSurface.of(priors.depths[view], ray_steps(cameras, view))
        pixels, depths = camera.project(vertices)
        seen, nearest = camera.in_picture(pixels, depths), np.full(sheet.depths.shape, np.inf)
        np.minimum.at(nearest, tuple(np.rint(pixels[seen]).astype(int).T[::-1]), depths[seen])
        own = (sheet.depths / nearest)[sheet.facing > 0.7]
        ratios.append(own[np.abs(own - 1) < _MOST_ERROR])
    found = np.concatenate(ratios)
    ratio = float(np.median(found)) if len(found) else 1.0
    return replace(
        capture, millimetres_per_unit=capture.millimetres_per_unit * ratio, priors=replace(priors, gives_size=False)
    )
