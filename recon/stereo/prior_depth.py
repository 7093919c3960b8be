"""Depth priors for the start: freed of their smooth errors, and checked against stereo, each other and the outlines."""

import logging
from typing import NamedTuple

import cv2
import numpy as np
import torch
from jaxtyping import Float

from recon.capture.capture import Capture
from recon.capture.listing import some_of
from recon.geometry.cameras import Cameras
from recon.geometry.depth_maps import DepthSurface, Map, looked_up, overlapping_views, ray_steps
from recon.geometry.rig import Rig
from recon.stereo.cones import MOST_VIEWS, Cones
from recon.stereo.depth import DepthMaps
from recon.stereo.prior_fit import (
    FEWEST_CELLS,
    NEAR,
    closeness,
    is_rough,
    scaled_and_shifted,
    smooth_error,
    tolerance,
    traced,
)
from recon.stereo.start import starting_surface

log = logging.getLogger(__name__)

_WIDEST, _OTHERS = np.radians(100), 8  # how far round the object each map is compared, and with how many
_MOST_CELLS = 2000  # of a map, that are compared with the others
_GATES = (3, 3, 2, 2, 1, 1, 1, 0.5, 0.5, 0.5)  # times NEAR: the gap that still counts, in each round
_STEP = 0.7  # of the way to the other maps, which move too
_STEREO_WEIGHT = 20  # of a cell, against one of the other maps' mean
_STEREO_COVER = 0.15  # the share of a map from which stereo can judge it; less may be a shiny object's reflections
_LEAST_AGREEING, _MOST_OUTSIDE = 0.65, 0.1  # of a map's points
_LEAST_SOUND = 2 / 3  # of the maps
_ROUGH_NODES = 72**3  # of the surface that gives monocular maps their scales and shifts
_BEYOND = 2.0  # radii behind the centre of the bounds


class _Gaps(NamedTuple):
    """From the points of one map to the surfaces of others."""

    depths: Float[np.ndarray, "others n"]  # by which a point must move to lie on the other's tangent plane
    normal: Float[np.ndarray, "others n"]  # how far in front of that plane it is
    alike: Float[np.ndarray, "others n"]  # how squarely the ray meets that plane; 0 where the two normals differ


class _Maps:
    """The photos' depth priors, each with its correction so far."""

    def __init__(self, capture: Capture, cameras: Cameras, depths: dict[int, Map], stereo: list[Map]) -> None:
        self.cameras, self.stereo, self.projections = cameras, stereo, cameras.projections.astype(np.float32)
        self.tolerance = tolerance(cameras)
        self.is_metric = capture.priors is not None and capture.priors.is_metric
        self.steps = {view: ray_steps(cameras, view) for view in depths}
        self.whole = {view: DepthSurface.of(own, self.steps[view]) for view, own in depths.items()}
        self.errors = {view: np.zeros_like(own) for view, own in depths.items()}
        self.sheets = {}  # the object's corrected depth, and its normal; only of the maps that still count
        self.cells, self.spacings = {}, {}  # those that are compared, and how many each one stands for
        for view, sheet in self.whole.items():
            wanted = capture.prior_cells(view)
            chosen = wanted & capture.holds(self._points(view, sheet.depths), -NEAR)
            if chosen.sum() >= FEWEST_CELLS and not is_rough(depths[view], sheet, wanted):
                self.spacings[view] = spacing = 1 + chosen.sum() // _MOST_CELLS
                self.cells[view] = tuple(at[::spacing] for at in np.nonzero(chosen))
                self.sheets[view] = np.dstack([np.where(chosen, sheet.depths, np.float32(np.nan)), sheet.normals])

    def _points(self, view: int, depths: Map) -> Float[np.ndarray, "rows columns 3"]:
        return self.cameras.centres[view].astype(np.float32) + self.steps[view] * depths[..., None]

    def points(self, view: int) -> Float[np.ndarray, "n 3"]:
        cells = self.cells[view]
        return self.cameras.centres[view].astype(np.float32) + self.steps[view][cells] * self.sheets[view][cells][:, :1]

    def neighbours(self) -> dict[int, np.ndarray]:
        views = np.array(list(self.sheets), int)
        near = overlapping_views(self.cameras.select(views), _WIDEST, _OTHERS)
        return {int(view): views[own] for view, own in zip(views, near, strict=True)}

    def gaps(self, view: int, others: np.ndarray) -> _Gaps:
        points, cells = self.points(view), self.cells[view]
        seen = points @ self.projections[others, :, :3].mT + self.projections[others, None, :, 3]
        there = np.zeros((len(others), len(points), 4), np.float32)
        for out, other, own in zip(there, others, seen, strict=True):
            out[:] = looked_up(self.sheets[other], own[:, :2] / own[:, 2:])
        arms, normals = points - self.cameras.centres[others, None].astype(np.float32), there[..., 1:]
        ahead = np.einsum("oni,oni->on", arms, normals) * (1 - there[..., 0] / seen[..., 2])
        facing = -np.einsum("oni,ni->on", normals, self.steps[view][cells])
        alike = (np.einsum("oni,ni->on", normals, self.sheets[view][cells][:, 1:]) > 0.8) & (facing > 0.2)
        return _Gaps(ahead / facing.clip(min=0.2), ahead, alike * np.square(np.nan_to_num(facing)))

    def align(self) -> None:
        """Moves each map, smoothly, towards stereo's depths and the other maps."""
        neighbours = self.neighbours()
        for gate in _GATES:
            for view, others in neighbours.items():
                gaps, sheet, cells = self.gaps(view, others), self.sheets[view], self.cells[view]
                weights, to_stereo = closeness(gaps.normal, gate * NEAR) * gaps.alike, self.stereo[view] - sheet[..., 0]
                weights *= self.spacings[view] / weights.sum(0).clip(min=1)
                counts = _STEREO_WEIGHT * closeness(to_stereo, gate * NEAR)
                moves = counts * np.nan_to_num(to_stereo)
                counts[cells] += weights.sum(0)
                moves[cells] += _STEP * np.nansum(weights * gaps.depths, 0)
                errors = moves / counts.clip(min=1e-9) + self.errors[view]
                stretch = 0 if self.is_metric else _stretch(self.whole[view].depths, errors, counts)
                error = stretch + smooth_error(errors - stretch, counts, self.cameras.footprint)
                sheet[..., 0] += error - self.errors[view]
                self.errors[view] = error

    def contradicted(self, view: int, cones: Cones | None) -> bool | None:
        """Whether the outlines or stereo speak against a map. None if neither does, but stereo says too little."""
        if cones is not None and _share_outside(cones, self.points(view)) > _MOST_OUTSIDE:
            return True
        gaps = ((self.stereo[view] - self.sheets[view][..., 0]) * self.whole[view].facing)[self.cells[view]]
        if np.isfinite(gaps).mean() < _STEREO_COVER:
            return None
        return bool(np.mean(np.abs(gaps[np.isfinite(gaps)]) < self.tolerance) < _LEAST_AGREEING)

    def outvoted(self, doubtful: list[int]) -> list[int]:
        """Those that the other maps contradict. The worst goes first, since a pair cannot say which of it is wrong."""
        shares: dict[int, dict[int, float]] = {view: {} for view in self.sheets}
        for view, others in self.neighbours().items():
            for other, ahead in zip(others, self.gaps(view, others).normal, strict=True):
                # A point behind the other's surface is only hidden.
                if (count := np.count_nonzero(ahead > -self.tolerance)) >= FEWEST_CELLS:
                    share = min(np.count_nonzero(np.abs(ahead) < self.tolerance) / count, shares[view].get(other, 1))
                    shares[view][other] = shares[other][view] = share
        dropped: list[int] = []

        def agreement(view: int) -> float:
            return float(np.mean([share for other, share in shares[view].items() if other not in dropped] or [1]))

        while (left := set(doubtful) - set(dropped)) and agreement(worst := min(left, key=agreement)) < _LEAST_AGREEING:
            dropped.append(worst)
        return dropped

    def drop(self, views: list[int]) -> None:
        if views:
            self.sheets = {view: sheet for view, sheet in self.sheets.items() if view not in views}
            self.align()

    def planes(self, view: int, capture: Capture, stride: int) -> Float[np.ndarray, "rows columns 3"]:
        """With stereo's depths where it has any. Off the object, a far wall says that the bounds are empty."""
        depths = self.whole[view].depths + self.errors[view]
        is_off = ~cv2.dilate(capture.prior_cells(view).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        is_off &= ~capture.holds(self._points(view, depths), 2 * NEAR)
        if capture.ignored is not None:
            is_off &= ~capture.ignored[view, ::stride, ::stride]
        own = self.sheets[view][..., 0] if capture.masks is not None else depths
        inverse_depths = 1 / np.where(np.isfinite(self.stereo[view] + own), self.stereo[view], own)
        along = np.linalg.inv(self.cameras.intrinsics[view] @ self.cameras.rotations[view])[:, :2] / stride
        slopes = -(self.whole[view].normals @ along) * (inverse_depths / self.whole[view].facing)[..., None]
        planes = np.nan_to_num(np.dstack([inverse_depths, slopes]))
        planes[is_off] = 1 / (np.linalg.norm(self.cameras.centres[view]) + _BEYOND), 0, 0
        return planes


def _stretch(depths: Map, errors: Map, weights: Map) -> Map:
    """The part of a monocular map's errors that comes from its scale."""
    weights = weights * np.isfinite(depths)
    relief = np.nan_to_num(depths - np.nansum(weights * depths) / (weights.sum() + 1e-9))
    return relief * (np.sum(weights * relief * errors) / (np.sum(weights * relief**2) + 1))


def _share_outside(cones: Cones, points: Float[np.ndarray, "n 3"]) -> float:
    some = points[:: 1 + len(points) // 500]
    outside = np.stack([cones.outside(view, some) for view in range(len(cones.masks))])
    return float(
        np.mean((outside * cones.cameras.footprint > NEAR + cones.cameras.footprint).sum(0) > len(outside) // 8)
    )


def _on_cells(stereo: DepthMaps, view: int, shape: tuple[int, ...], stride: int) -> Map:
    """Stereo's depths at the priors' cells."""
    planes = stereo.planes[view].cpu().numpy()
    v, u = np.indices(shape, sparse=True)
    rows, columns = (
        np.rint(at * stride / stereo.stride).astype(int).clip(max=n - 1)
        for at, n in zip((v, u), planes.shape, strict=False)
    )
    at, along_u, along_v = np.moveaxis(planes[rows, columns], 2, 0)
    inverse = at + along_u * (u * stride - columns * stereo.stride) + along_v * (v * stride - rows * stereo.stride)
    return (1 / np.where((at > 0) & (inverse > 0), inverse, np.nan)).astype(np.float32)


def prior_depth(capture: Capture, cameras: Cameras, stereo: DepthMaps) -> DepthMaps | None:
    """The depth priors that hold, for fusion. `cameras` are those that `stereo` ended with."""
    priors = capture.priors
    if priors is None or priors.depths is None:
        return None
    known = [_on_cells(stereo, view, own.shape, priors.stride) for view, own in enumerate(priors.depths)]
    given = {view: own for view, own in enumerate(priors.depths) if np.isfinite(own).any()}
    grid, depths = priors.cameras(cameras), given
    if not priors.is_metric:
        poses = Rig.of(cameras).to(stereo.planes.device).given()
        surface, depths = starting_surface(capture, poses, stereo, _ROUGH_NODES).surface, {}
        for view, values in given.items():
            guess = traced(surface, grid, view, capture.prior_cells(view))[0]
            is_enough = np.isfinite(known[view] + guess).sum() > _STEREO_COVER * np.isfinite(guess).sum()
            depths[view] = scaled_and_shifted(values, known[view] + 0 * guess if is_enough else guess)
    views = cameras.spread_views(MOST_VIEWS)
    cones = None if capture.masks is None else Cones(cameras.select(views), capture.masks[views])
    maps = _Maps(capture, grid, depths, known)
    maps.align()
    verdicts = {view: maps.contradicted(view, cones) for view in maps.sheets}
    maps.drop([view for view, verdict in verdicts.items() if verdict])
    doubtful = [view for view, verdict in verdicts.items() if verdict is None]
    outvoted = maps.outvoted(doubtful)
    # Where many maps are wrong, the rest may have passed by chance.
    maps.drop(doubtful if len(maps.sheets) - len(outvoted) < _LEAST_SOUND * len(verdicts) else outvoted)
    if dropped := [capture.names[view] for view in given if view not in maps.sheets]:
        log.warning("The depth maps of %s do not fit the photos, and are left out of the start.", some_of(dropped))
    if not maps.sheets:
        return None
    planes = np.zeros((*priors.depths.shape, 3), np.float32)
    for view in maps.sheets:
        planes[view] = maps.planes(view, capture, priors.stride)
    return DepthMaps(torch.from_numpy(planes).to(stereo.planes), priors.stride)
