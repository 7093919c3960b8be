"""Whether depth maps share one scale, and the true size that follows from it."""

import logging
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from recon.capture.capture import Capture
from recon.geometry.cameras import Cameras
from recon.geometry.depth_maps import DepthSurface, looked_up, overlapping_views, ray_steps
from recon.geometry.vectors import Vectors, unit

log = logging.getLogger(__name__)

_VIEWS, _OTHERS, _CELLS = 24, 6, 400  # that are compared
_WIDEST = np.radians(70)
# Of each search: how far the scale's logarithm is varied, and the gap between two maps that still counts, in radii.
_SEARCHES = ((0.7, 0.15), (0.07, 0.06), (0.01, 0.04))
_STEPS = 29
_AGREEING, _FEWEST_POINTS = 0.5, 50  # of the points that face the other camera, which may still be hidden from it
_TABLE = 0.06  # radii above the support
_DISTANCES_MM = (20, 100_000)  # from a camera to the object, beyond which the maps' unit must be another
_MOST_DISAGREEMENT = 0.03


def with_depth_scale(capture: Capture, unit_mm: float | None) -> Capture:
    """With metric priors if the maps agree at one scale, and with the true size if their unit is known too."""
    priors = capture.priors
    assert priors is not None and priors.depths is not None
    if (scale := _shared_scale(capture, priors.depths, priors.cameras(capture.cameras))) is None:
        log.info("The depth maps share no scale, so each is taken up to a scale and a shift, and they give no size.")
        return capture
    metric = replace(priors, depths=priors.depths * np.float32(scale), is_metric=True)
    capture = replace(capture, priors=metric)
    if unit_mm is None:
        log.info("The depth maps would give the true size, if dataset.depth_unit_mm said what their unit is.")
        return capture
    distance_mm = unit_mm / scale * float(np.median(np.linalg.norm(capture.cameras.centres, axis=1)))
    if not _DISTANCES_MM[0] < distance_mm < _DISTANCES_MM[1]:
        log.warning(
            "By the depth maps the cameras are %.3g mm from the object, so they give no size. "
            "Give their unit as dataset.depth_unit_mm, which is 1000 for metres.",
            distance_mm,
        )
        return capture
    measured, known = unit_mm / scale / float(np.linalg.norm(capture.to_world[:3, 0])), capture.millimetres_per_unit
    if known is None:
        log.info("The depth maps, in units of %g mm, give the true size: %.0f mm to the cameras.", unit_mm, distance_mm)
    elif abs(measured / known - 1) > _MOST_DISAGREEMENT:
        log.warning("The depth maps make the object %.3g times its stated size, which is kept.", measured / known)
    return (
        capture if known else replace(capture, millimetres_per_unit=measured, priors=replace(metric, gives_size=True))
    )


def _shared_scale(capture: Capture, depths: Float[np.ndarray, "views rows columns"], cameras: Cameras) -> float | None:
    """The factor at which most of the object's points in each map lie on other maps too."""
    views = np.flatnonzero((depths > 0).any((1, 2)))
    views = views[cameras.select(views).spread_views(_VIEWS)]
    sheets = {view: DepthSurface.of(depths[view], ray_steps(cameras, view)) for view in views}
    samples = {view: _object_cells(capture, sheet, cameras, view) for view, sheet in sheets.items()}
    if len(views := np.array([view for view in views if len(samples[view][0])])) < 2:
        return None
    others = [views[own] for own in overlapping_views(cameras.select(views), _WIDEST, _OTHERS)]

    def gaps(scales: Float[np.ndarray, " scales"]) -> Float[np.ndarray, "scales n"]:
        """How far each point lies before the other maps that should show it. NaN where they do not."""
        found = []
        for view, own in zip(views, others, strict=True):
            arms, normals = samples[view]
            points = cameras.centres[view] + scales[:, None, None] * arms
            # The table alone agrees at any scale, among cameras at one height.
            counts = capture.masks is not None or capture.holds(points, _TABLE)
            for other, projection in zip(own, cameras.projections[own], strict=True):
                seen = points @ projection[:, :3].T + projection[:, 3]
                ahead = looked_up(sheets[other].depths, seen[..., :2] / seen[..., 2:]) * scales[:, None] - seen[..., 2]
                facing = normals @ unit(cameras.centres[other])
                found.append(np.where(counts & (facing > 0.3), ahead * facing, np.nan))
        return np.concatenate(found, 1)

    ratios = [
        np.linalg.norm(cameras.centres[view]) / np.median(np.linalg.norm(samples[view][0], axis=1)) for view in views
    ]
    scale = float(np.median(ratios))
    for span, tolerance in _SEARCHES:
        ahead = gaps(scales := scale * np.exp(np.linspace(-span, span, _STEPS)))
        # As a share, since maps overlap the more, the further they are pushed together.
        counts = np.isfinite(ahead).sum(1)
        shares = np.nansum(np.exp(-np.square(ahead / tolerance)), 1) / counts.clip(min=1 + counts.max() / 2)
        scale = float(scales[shares.argmax()])
    ahead, tolerance = gaps(np.array([scale])), _SEARCHES[-1][1]
    agreeing = np.count_nonzero(np.abs(ahead) < tolerance)
    return scale if agreeing > max(_FEWEST_POINTS, _AGREEING * np.count_nonzero(np.isfinite(ahead))) else None


def _object_cells(capture: Capture, sheet: DepthSurface, cameras: Cameras, view: int) -> tuple[Vectors, Vectors]:
    """From the camera to some of the map's points, in the mask or else in the middle of the bounds; their normals."""
    steps, chosen = ray_steps(cameras, view), capture.prior_cells(view) & (sheet.depths > 0)
    if capture.masks is None:
        chosen &= np.linalg.norm(np.cross(unit(steps), cameras.centres[view]), axis=2) < 0.5
    some = slice(None, None, 1 + chosen.sum() // _CELLS)
    return (steps * sheet.depths[..., None])[chosen][some], sheet.normals[chosen][some]
