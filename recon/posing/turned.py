"""Posing the photos of an object that was turned over, whose table and room then tell another story than it does."""

import cv2
import numpy as np
from jaxtyping import Bool

from recon.capture.develop import mapped
from recon.capture.photos import Photo, Size, in_parallel
from recon.capture.views import StatedCamera, View
from recon.finding.painting import Painter
from recon.finding.shots import Shot
from recon.geometry.epipolar import Pixels, epipolar_angles
from recon.geometry.vectors import Vectors, unit
from recon.placing.features import Features, Matches

_MIDDLE = 0.3  # the radius of a photo's middle, as a share of its shorter side
_FEWEST_MATCHES = 30
_TOLERANCE = np.radians(0.3)
Witnesses = dict[tuple[int, int], tuple[Pixels, Pixels]]


def middle_witnesses(features: list[Features], sizes: list[Size], matches: dict[tuple[int, int], Matches]) -> Witnesses:
    """Pairs of photos whose middles show one rigid thing, with where they do."""

    def witness(pair: tuple[int, int]) -> tuple[Pixels, Pixels] | None:
        first, second = (features[view].pixels[own] for view, own in zip(pair, matches[pair].T, strict=True))
        central = _in_middle(first, sizes[pair[0]]) & _in_middle(second, sizes[pair[1]])
        first, second = first[central], second[central]
        if len(first) < _FEWEST_MATCHES:
            return None
        found, fits = cv2.findFundamentalMat(first, second, cv2.FM_RANSAC, 1.5, 0.99, 400)
        kept = np.flatnonzero(fits if found is not None else [])
        return (first[kept], second[kept]) if len(kept) >= _FEWEST_MATCHES else None

    return {pair: pixels for pair, pixels in zip(matches, in_parallel(witness, matches), strict=True) if pixels}


def contradictions(posed: dict[str, StatedCamera], names: list[str], witnesses: Witnesses) -> int:
    """How many witnesses some cameras fail. Their pixels are the witnesses'."""
    count = 0
    for pair, pixels in witnesses.items():
        first, second = (posed.get(names[view]) for view in pair)
        if first is None or second is None:
            count += first is not second
            continue
        baseline = second.centre - first.centre
        misses = epipolar_angles(baseline, _rays(first, pixels[0]), _rays(second, pixels[1]))
        count += bool(np.median(np.abs(misses)) > _TOLERANCE)
    return count


def on_object(photo: Photo, size: Size, features: Features) -> Features:
    """Those on what looks like the photo's middle and unlike its rim. They lie in its stored pixels, at `size`."""
    shot = Shot.of(View(photo, np.eye(3), np.eye(3), np.zeros(3)), None, 0.1)  # the camera plays no part
    pixels = np.indices(shot.shape)[::-1].reshape(2, -1).T
    seeds = _in_middle(pixels, shot.frame.size, 0.1).reshape(shot.shape)
    region = np.rot90(Painter(shot, np.zeros(shot.shape, np.float32)).grown_from(seeds), -photo.turns)
    columns, rows = (features.pixels * region.shape[::-1] / size).astype(int).T
    return features.select(region[rows, columns])


def _in_middle(pixels: Pixels, size: Size, radius: float = _MIDDLE) -> Bool[np.ndarray, " n"]:
    return np.linalg.norm(pixels - np.divide(size, 2), axis=1) < radius * min(size)


def _rays(camera: StatedCamera, pixels: Pixels) -> Vectors:
    seen = mapped(np.linalg.inv(camera.intrinsics), pixels)
    ideal = camera.distortion.remove(seen) if camera.distortion else seen
    return unit(np.column_stack([ideal, np.ones(len(pixels))]) @ camera.rotation)
