"""Priors as training reads them: fitted to a surface, and weighed by how well they fit it."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from recon.capture.capture import Capture
from recon.fields.volume import Volume
from recon.geometry.cameras import Cameras
from recon.geometry.depth_maps import DepthSurface, Map, VectorMap, ray_steps
from recon.geometry.lens import roll
from recon.geometry.vectors import unit
from recon.stereo.prior_fit import (
    FEWEST_CELLS,
    NEAR,
    closeness,
    is_rough,
    ramp,
    scaled_and_shifted,
    smooth_error,
    tolerance,
    traced,
)

_AGREEING = (0.5, 0.75)  # shares of a depth map on the surface, at which it counts not at all and in full
_ANGLES = np.radians([30, 20])  # likewise, within which the best third of a normal map lies
_SIGNS = np.array(list(itertools.product((1, -1), repeat=3)))


class CheckedPriors(NamedTuple):
    """In the unit sphere's frame. All are zero where a map is missing, or does not count."""

    distances: Float[np.ndarray, "views rows columns"]  # along the ray
    distance_weights: Float[np.ndarray, "views rows columns"]  # the inverse of each one's expected error
    normals: Float[np.ndarray, "views rows columns 3"]  # each as long as its weight, from 0 to 1


def checked_priors(capture: Capture, surface: Volume) -> CheckedPriors:
    priors = capture.priors
    assert priors is not None
    cameras = priors.cameras(capture.cameras)
    references = [traced(surface, cameras, view, capture.prior_cells(view)) for view in range(len(capture))]
    shape = len(capture), *references[0][0].shape
    checked = CheckedPriors(np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros((*shape, 3), np.float16))
    for view, values in enumerate(() if priors.depths is None else priors.depths):
        depths = values if priors.is_metric else scaled_and_shifted(values, references[view][0])
        checked.distances[view], checked.distance_weights[view] = _distances(depths, references[view][0], cameras, view)
    if priors.normals is not None:
        axes = _axes(capture, [normals for _, normals in references])
        for view, (_, reference) in enumerate(references):
            normals = unit(priors.normals[view].astype(np.float32) @ axes[view].astype(np.float32))
            cosines = np.vecdot(normals, reference)
            if (known := np.isfinite(cosines)).sum() >= FEWEST_CELLS:
                # The rest may be a hollow that the surface still lacks.
                angle = np.arccos(np.quantile(cosines[known], 2 / 3).clip(-1, 1))
                checked.normals[view, known] = normals[known] * ramp(angle, *_ANGLES)
    return checked


def _distances(depths: Map, reference: Map, cameras: Cameras, view: int) -> tuple[Map, Map]:
    steps = ray_steps(cameras, view)
    sheet = DepthSurface.of(depths, steps)
    errors, error = reference - sheet.depths, np.zeros_like(depths)
    if (known := np.isfinite(errors)).sum() < FEWEST_CELLS or is_rough(depths, sheet, np.isfinite(reference)):
        return error, error
    for gate in (4, 2, 1):
        weights = closeness((errors - error) * sheet.facing, gate * NEAR) * np.square(sheet.facing)
        error = smooth_error(errors, weights, cameras.footprint)
    gaps = np.abs(errors - error) * sheet.facing
    trust = ramp(np.mean(gaps[known] < tolerance(cameras)), *_AGREEING)
    # The surface may have been made of this very map, which then fits it better than it fits the truth.
    scatter = max(1.5 * float(np.median(gaps[known])), cameras.footprint / 2)
    lengths = np.linalg.norm(steps, axis=2)
    weights = trust * closeness(gaps, NEAR) * sheet.facing / lengths / scatter
    return np.nan_to_num((sheet.depths + error) * lengths), np.nan_to_num(weights)


def _axes(capture: Capture, references: list[VectorMap]) -> Float[np.ndarray, "views 3 3"]:
    """The axes of the normal maps, as rows: the cameras' or the world's, with the signs that fit the surface best."""
    priors = capture.priors
    assert priors is not None and priors.normals is not None
    own = np.stack([roll(turns).T for turns in priors.turns]) @ capture.cameras.rotations
    world = np.broadcast_to(unit(capture.to_world[:3, :3]), own.shape)
    choices = np.concatenate([_SIGNS[:, None, :, None] * own, [world, -world]])
    moments = [
        np.nan_to_num(normals.astype(np.float32)).reshape(-1, 3).T @ np.nan_to_num(reference).reshape(-1, 3)
        for normals, reference in zip(priors.normals, references, strict=True)
    ]
    return choices[np.einsum("cvij,vij->c", choices, moments).argmax()]
