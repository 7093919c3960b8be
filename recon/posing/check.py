"""Whether the cameras agree with the photos and, if not, the likely cause."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import cv2
import numpy as np
from jaxtyping import Float

from recon.capture.listing import some_of
from recon.capture.photos import evenly, in_parallel
from recon.capture.views import Calibration
from recon.errors import InputError
from recon.geometry.cameras import Cameras
from recon.geometry.epipolar import Pixels, epipolar_angles, meet_ahead, ray_directions
from recon.geometry.lens import roll
from recon.geometry.vectors import Vectors
from recon.placing.survey import Survey

log = logging.getLogger(__name__)
_FEWEST_MATCHES, _MOST_MATCHES, _FEWEST_WITNESSES = 20, 80, 4
_TOLERANCE = 0.02  # of a photo's diagonal: poses that are a few tenths of a degree off pass
_WIDE_PAIR = np.radians(80)  # beyond which features match only on a plane, such as the table
_LEAST_SHIFT = 0.015  # of a photo's diagonal: a round object looks alike from every side
_NOTABLE_ZOOM = 1.035  # calibrations are seldom nearer than this to the best focal length
_FOCAL_FACTORS = 2 ** (np.array([-16, -12, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 12, 16]) / 8)
_FINER_FACTORS = 2 ** (np.arange(-4, 5) / 64)


@dataclass(frozen=True)
class _Witness:
    """Two photos whose matches fit some pair of cameras, whether or not it is theirs."""

    views: tuple[int, int]
    pixels: tuple[Pixels, Pixels]

    def rays(self, cameras: Cameras) -> tuple[np.ndarray, Vectors, Vectors]:
        first, second = (ray_directions(cameras, *own) for own in zip(self.views, self.pixels, strict=True))
        return cameras.centres[self.views[1]] - cameras.centres[self.views[0]], first, second

    def confirms(self, cameras: Cameras) -> bool:
        baseline, first, second = self.rays(cameras)
        tolerance = _TOLERANCE * np.hypot(*cameras.sizes[self.views[0]]) / cameras.intrinsics[self.views[0], 0, 0]
        parallel = np.linalg.norm(first - second, axis=1) < tolerance / 2
        # Rays from opposite sides come close by chance more often.
        tolerance = np.where(np.vecdot(first, second) > np.cos(_WIDE_PAIR), tolerance, tolerance / 2)
        meet = meet_ahead(baseline, first, second) & (np.abs(epipolar_angles(baseline, first, second)) < tolerance)
        return bool((parallel | meet).mean() > 0.6)

    def miss(self, cameras: Cameras) -> float:
        """The typical epipolar error in pixels."""
        return float(np.median(np.abs(epipolar_angles(*self.rays(cameras)))) * cameras.intrinsics[self.views[0], 0, 0])

    def misfit(self, cameras: Cameras) -> float:
        """The typical epipolar error in pixels, less the trend across the photo that a slightly wrong pose gives."""
        errors = epipolar_angles(*self.rays(cameras)) * cameras.intrinsics[self.views[0], 0, 0]
        trend = np.column_stack([self.pixels[0], np.ones(len(errors))])
        return float(np.median(np.abs(errors - trend @ np.linalg.lstsq(trend, errors)[0])))


class CameraCheck:
    def __init__(self, survey: Survey) -> None:
        self._witnesses = list(filter(None, in_parallel(partial(_witness, survey), survey.matches)))

    def agreement(self, cameras: Cameras) -> float:
        """The share of the overlapping pairs of photos that confirm the cameras."""
        return float(np.mean([witness.confirms(cameras) for witness in self._witnesses] or [False]))

    def prefers(self, cameras: Cameras, others: Cameras) -> bool:
        ours, theirs = self.agreement(cameras), self.agreement(others)
        if ours != theirs or not ours:
            return ours > theirs
        return sum(each.misfit(cameras) - each.misfit(others) for each in self._witnesses) < 0

    def enforce(self, survey: Survey, calibration: Calibration) -> None:
        if len(self._witnesses) < _FEWEST_WITNESSES:
            log.warning("The photos share too few features to check their cameras.")
            return
        cameras = survey.cameras
        judged = {view for witness in self._witnesses for view in witness.views}
        confirmed = {view for witness in self._witnesses if witness.confirms(cameras) for view in witness.views}
        names = [survey.frames[view].view.photo.path.name for view in sorted(judged - confirmed)]
        cause = self._known_mistake(cameras) or self._wrong_focal(cameras)
        if not cause and (len(names) > 0.25 * len(judged) or self.agreement(cameras) < 0.35):
            cause = (
                "Most likely the photos are in another order than the cameras, or belong to another capture: "
                "check that each camera goes with its photo."
            )
        if cause:
            raise InputError(
                f"The cameras in {calibration.source} do not agree with the photos. {cause} To have the poses found "
                "from the photos instead, pass --set dataset.format=photos; to go on regardless, "
                "--set dataset.check_cameras=false."
            )
        if names:
            log.warning("The cameras of %s do not agree with their photos. Check or remove them.", some_of(names))

    def _known_mistake(self, cameras: Cameras) -> str | None:
        needed = max(0.75, self.agreement(cameras) + 0.15)
        if needed > 1:
            return None
        agreement, cause = max((self.agreement(other), cause) for cause, other in _mistakes(cameras))
        return cause if agreement >= needed else None

    def _wrong_focal(self, cameras: Cameras) -> str | None:
        # Close pairs say little about the focal length.
        widest = sorted(self._witnesses, key=lambda witness: -np.linalg.norm(witness.rays(cameras)[0]))
        near = [_zoomed(cameras, factor) for factor in (1, 0.9, 1.1)]
        confirming = [witness for witness in widest if any(map(witness.confirms, near))][:24]
        widest = confirming if len(confirming) >= min(len(widest) / 3, 24) else widest[:24]
        best = _focal_of_exact_poses(widest, cameras) or _focal_of_rough_poses(widest, cameras)
        if best is None or self.agreement(_zoomed(cameras, best)) < 0.75:
            return None
        return f"Most likely the focal length is wrong: about {best:.2f} times the stated one fits. Correct it."


def _zoomed(cameras: Cameras, factor: float) -> Cameras:
    return replace(cameras, intrinsics=cameras.intrinsics * [factor, factor, 1])


def _focal_of_exact_poses(witnesses: list[_Witness], cameras: Cameras) -> float | None:
    """The factor on the focal length that lessens the errors of nearly all pairs, if there is one."""

    def errors(factor: float) -> Float[np.ndarray, " witnesses"]:
        trial = _zoomed(cameras, factor)
        return np.log([each.miss(trial) + 0.01 for each in witnesses])

    best = min(_FOCAL_FACTORS, key=lambda factor: errors(factor).mean())
    best = min(best * _FINER_FACTORS, key=lambda factor: errors(factor).mean())
    # A shorter focal length shrinks the errors of rough poses by itself.
    gains = errors(1) - errors(best) + min(np.log(best), 0)
    is_sure = gains.mean() > max(0.12, 3.5 * gains.std() / np.sqrt(max(len(gains) - 1, 1)))
    return best if is_sure and max(best, 1 / best) > _NOTABLE_ZOOM else None


def _focal_of_rough_poses(witnesses: list[_Witness], cameras: Cameras) -> float | None:
    """The same from the errors that no small turn of a camera explains, which show only a large factor."""
    trials = {factor: _zoomed(cameras, factor) for factor in _FOCAL_FACTORS}
    misfits = {factor: np.median([each.misfit(trial) for each in witnesses]) for factor, trial in trials.items()}
    best = min(misfits, key=lambda factor: misfits[factor])
    # A small correction must fit much better, since it may only be standing in for a lens's distortion.
    gain = 0.6 if 0.9 < best < 1.1 else 0.75
    return best if len(witnesses) >= 12 and misfits[best] <= gain * misfits[1] and misfits[1] >= 0.08 else None


def _witness(survey: Survey, pair: tuple[int, int]) -> _Witness | None:
    first, second = survey.pixels(pair)
    # Off the masks, a room need not move with the object.
    if survey.masks and (own := survey.on_mask(pair[0], first)).sum() >= 2 * _FEWEST_MATCHES:
        first, second = first[own], second[own]
    if len(first) < _FEWEST_MATCHES:
        return None
    # OpenCV's USAC methods raise on some degenerate matches.
    found, fits = cv2.findFundamentalMat(first, second, cv2.FM_RANSAC, 1.0, 0.99, 400)
    kept = np.flatnonzero(fits) if found is not None else np.empty(0, int)
    if len(kept) < max(_FEWEST_MATCHES, 0.4 * len(first)):
        return None
    kept = np.array(evenly(kept.tolist(), _MOST_MATCHES))
    shift = np.median(np.linalg.norm(first[kept] - second[kept], axis=1))
    has_moved = shift > _LEAST_SHIFT * np.hypot(*survey.frames[pair[0]].size)
    return _Witness(pair, (first[kept], second[kept])) if has_moved else None


def _mistakes(cameras: Cameras) -> Iterator[tuple[str, Cameras]]:
    """Common mistakes, each with the cameras that undo it."""
    flip = np.diag([1.0, -1, -1])
    swapped = "OpenGL's axes (y up, z back) are swapped with OpenCV's (y down, z forward)"
    inverse = "the poses are inverted (camera-to-world for world-to-camera, or the reverse)"
    yield f"Most likely {swapped}: negate each camera's y and z axes.", _turned(cameras, flip)
    for turns in (1, 2, 3):
        cause = f"Most likely the cameras' axes are turned by {90 * turns} degrees, or the photos were rotated since."
        yield cause, _turned(cameras, roll(turns))
    # Readers of OpenGL formats have flipped the axes already.
    for before, after in product((np.eye(3), flip), repeat=2):
        stored = before @ cameras.rotations
        inverted = replace(cameras, rotations=after @ stored.mT, centres=-np.vecdot(stored, cameras.centres[:, None]))
        also = "" if np.array_equal(before, after) else f", and {swapped}"
        yield f"Most likely {inverse}{also}: correct that.", inverted
    zoom = np.median(cameras.sizes / (2 * cameras.intrinsics[:, :2, 2] + 1))
    if 0 < zoom < 0.8 or zoom > 1.25:
        cause = f"Most likely the photos were resized by {zoom:.2f} since: scale the focal length and principal point."
        yield cause, replace(cameras.resized(zoom), sizes=cameras.sizes)


def _turned(cameras: Cameras, turn: np.ndarray) -> Cameras:
    return replace(cameras, rotations=turn @ cameras.rotations)
