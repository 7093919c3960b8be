"""SIFT features, their matches, and which photos are worth matching."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8
from scipy.spatial import KDTree

from recon.capture.photos import in_parallel

Matches = Int[np.ndarray, "matches 2"]  # indices of features in a first photo and a second
_RATIO = 0.82
_GLANCE = 384  # features that decide which photos overlap
MOST_DETECTORS = 8  # at once, since each holds 250 MB a megapixel


@dataclass(frozen=True)
class Features:
    """In order of falling contrast times size."""

    pixels: Float[np.ndarray, "features 2"]
    descriptors: Float[np.ndarray, "features 128"]  # RootSIFT: unit vectors

    def __len__(self) -> int:
        return len(self.pixels)

    def select(self, index: np.ndarray | slice) -> "Features":
        return Features(self.pixels[index], self.descriptors[index])


def detect(grey: UInt8[np.ndarray, "height width"], most: int, mask: np.ndarray | None = None) -> Features:
    # The low threshold finds a plain table's grain; without precise upscaling, positions are off by a quarter pixel.
    sift = cv2.SIFT.create(3 * most // 2 if mask is None else 0, 3, 0.008, 10, 1.6, cv2.CV_32F, True)
    points, descriptors = sift.detectAndCompute(grey, mask)
    if not points:
        return Features(np.empty((0, 2)), np.empty((0, 128), np.float32))
    order = np.argsort([-point.response * point.size for point in points], kind="stable")[:most]
    descriptors = np.sqrt(descriptors[order] / np.maximum(descriptors[order].sum(1, keepdims=True), 1))
    return Features(np.array([point.pt for point in points])[order], descriptors)


def match(first: Features, second: Features) -> Matches:
    """Nearest neighbours that pass Lowe's ratio test, each feature at most once."""
    if min(len(first), len(second)) < 2:
        return np.empty((0, 2), int)
    likeness, rows = first.descriptors @ second.descriptors.T, np.arange(len(first))
    nearest = likeness.argmax(1)
    best = likeness[rows, nearest]
    likeness[rows, nearest] = -1
    clear = rows[1 - best < _RATIO**2 * (1 - likeness.max(1))]
    clear = clear[np.argsort(-best[clear], kind="stable")]
    clear = clear[np.unique(nearest[clear], return_index=True)[1]]
    return np.column_stack([clear, nearest[clear]])


def without_still_background(features: list[Features], tolerance: float) -> list[Features]:
    """Drops features that stay on one pixel through several photos: the room behind a turntable, or a watermark."""
    trees = in_parallel(lambda each: KDTree(each.pixels), features)

    def still(pair: tuple[int, int]) -> Matches:
        first, second = pair
        close = trees[first].sparse_distance_matrix(trees[second], tolerance, output_type="ndarray")
        alike = np.vecdot(features[first].descriptors[close["i"]], features[second].descriptors[close["j"]]) > 0.93
        return np.column_stack([close["i"], close["j"]])[alike]

    pairs = [(first, second) for first, second in combinations(range(len(features)), 2) if second - first <= 4]
    repeats = [np.zeros(len(each), int) for each in features]
    for pair, matches in zip(pairs, in_parallel(still, pairs), strict=True):
        for view, own in zip(pair, matches.T, strict=True):
            repeats[view][own] += 1
    return [each.select(count < 2) for each, count in zip(features, repeats, strict=True)]


def match_overlapping(
    features: list[Features], partners: int, also: set[tuple[int, int]]
) -> dict[tuple[int, int], Matches]:
    """Matches each photo with the `partners` that look most like it, and the pairs in `also`."""
    glances = [each.select(slice(_GLANCE)) for each in features]

    def with_later(view: int) -> list[int]:
        return [0] * (view + 1) + [len(match(glances[view], other)) for other in glances[view + 1 :]]

    overlap = np.array(in_parallel(with_later, range(len(features))), float)
    overlap += overlap.T
    chosen = {(view, int(other)) for view, row in enumerate(overlap) for other in np.argsort(-row)[:partners]}
    pairs = sorted({(min(pair), max(pair)) for pair in chosen | also if pair[0] != pair[1]})
    return dict(zip(pairs, in_parallel(lambda pair: match(*(features[view] for view in pair)), pairs), strict=True))
