"""Fitting one photo's prior to a surface that is known better. Lengths are radii of the bounds."""

import numpy as np
import torch
from jaxtyping import Bool, Float

from recon.fields.volume import Volume
from recon.geometry.cameras import Cameras
from recon.geometry.depth_maps import DepthSurface, Map, VectorMap, local_mean, ray_steps
from recon.geometry.vectors import unit

FEWEST_CELLS = 30  # that a fit or a check needs
NEAR = 0.03  # the gap up to which a map is drawn to a surface
_LEAST_SMOOTH = 0.15  # of a map's cells
_TRIALS, _MOST_VOTERS = 200, 1000
_ERROR_WIDTH = 0.1  # the sigma of the Gaussian under which a map's error is taken to be smooth


def tolerance(cells: Cameras) -> float:
    """The gap within which a corrected map agrees with a surface."""
    return max(NEAR / 2, cells.footprint)


def ramp(value: float, none: float, full: float) -> float:
    """From 0 to 1."""
    return float(np.clip((value - none) / (full - none), 0, 1))


def closeness(gaps: Map, width: float) -> Map:
    """Geman and McClure's weights: 1 at no gap, and a quarter at `width`."""
    return np.nan_to_num(1 / np.square(1 + np.square(gaps / np.float32(width))))


def is_rough(depths: Map, sheet: DepthSurface, wanted: Bool[np.ndarray, "rows columns"]) -> bool:
    """Whether nearly all of a map is edges, as noise is. Its few smooth cells would fit any surface."""
    return bool(np.isfinite(sheet.depths[wanted]).sum() < _LEAST_SMOOTH * np.isfinite(depths[wanted]).sum())


def traced(
    surface: Volume, cameras: Cameras, view: int, wanted: Bool[np.ndarray, "rows columns"]
) -> tuple[Map, VectorMap]:
    """The surface's depths and normals at the `wanted` pixels."""
    steps = torch.from_numpy(ray_steps(cameras, view)[wanted]).to(surface.grid)
    lengths = steps.norm(dim=1)
    origins, directions = steps.new_tensor(cameras.centres[view]).repeat(len(steps), 1), steps / lengths[:, None]
    hits = surface.trace(origins, directions, 0)[0]
    gradients = surface(origins + hits.nan_to_num(posinf=0)[:, None] * directions)[1]
    found = np.full((*wanted.shape, 4), np.nan, np.float32)
    found[wanted] = torch.cat([(hits / lengths)[:, None], gradients], 1).cpu().numpy()
    found[np.isinf(found[..., 0])] = np.nan
    return found[..., 0], unit(found[..., 1:])


def scaled_and_shifted(values: Map, reference: Map) -> Map:
    """Monocular `values` as depths: a v + b, or 1 / (a v + b) if they fall with depth, by RANSAC. NaN if none fits."""
    both = np.isfinite(values + reference)
    if both.sum() < FEWEST_CELLS:
        return np.full_like(values, np.nan)
    random = np.random.default_rng(0)
    given, depths = (random.permutation(np.stack([values[both], reference[both]], 1))[:_MOST_VOTERS]).T.astype(float)

    def applied(lines: Float[np.ndarray, "... 2"], own: np.ndarray, is_inverse: np.ndarray) -> np.ndarray:
        line = lines[..., :1] * own + lines[..., 1:]
        return np.where(is_inverse, 1 / line, line)

    with np.errstate(divide="ignore", invalid="ignore"):
        ends = random.integers(len(given), size=(2, _TRIALS))
        inverse = (np.diff(given[ends], axis=0) * np.diff(depths[ends], axis=0) < 0).T
        targets = np.where(inverse.T, 1 / depths[ends], depths[ends])
        slopes = (targets[1] - targets[0]) / (given[ends[1]] - given[ends[0]])
        lines = np.stack([slopes, targets[0] - slopes * given[ends[0]]], 1)
        best = closeness(applied(lines, given, inverse) - depths, NEAR).sum(1).argmax()
        line, is_inverse = lines[best], inverse[best]
        for _ in range(4):
            weights = np.sqrt(closeness(applied(line, given, is_inverse) - depths, 2 * NEAR))
            design = np.stack([given, np.ones_like(given)], 1) * weights[:, None]
            line = np.linalg.lstsq(design, np.where(is_inverse, 1 / depths, depths) * weights)[0]
        fitted = applied(line, values, is_inverse).astype(np.float32)
    return np.where((fitted > 0) & np.isfinite(fitted), fitted, np.float32(np.nan))


def smooth_error(errors: Map, weights: Map, footprint: float) -> Map:
    """What is smooth of a map's `errors`, carried on to the cells that have none. `footprint` is a cell's width."""
    sigma, found = _ERROR_WIDTH / footprint, np.zeros_like(errors)
    for width, least_weight in ((8 * sigma, 1e-4), (2.5 * sigma, 1e-2), (sigma, 3e-2)):
        found += local_mean(errors - found, weights, width, least_weight)
    return found
