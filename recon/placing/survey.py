"""A quick look at some of the photos: their matches, found without trusting the cameras, and the points they give."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, UInt8
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from recon.capture.develop import Frame, filled_box, frame_cameras
from recon.capture.masks import Masks
from recon.capture.photos import in_parallel
from recon.capture.views import View
from recon.geometry.cameras import Cameras
from recon.geometry.epipolar import Pixels, epipolar_angles, ray_directions, triangulate
from recon.geometry.vectors import Vectors, unit
from recon.placing.features import Features, Matches, detect, match_overlapping, without_still_background

_LEAST_FIRMNESS = 2 * np.radians(4 / 2) ** 2  # that of two rays 4 degrees apart


@dataclass(frozen=True)
class Effort:
    views: int
    megapixels: float
    features: int


CHECKING, SEARCHING = Effort(28, 0.25, 2000), Effort(48, 0.5, 4000)


@dataclass(frozen=True)
class Survey:
    frames: list[Frame]
    greys: list[UInt8[np.ndarray, "height width"]]
    masks: list[UInt8[np.ndarray, "height width"]] | None
    features: list[Features]
    matches: dict[tuple[int, int], Matches]

    @property
    def cameras(self) -> Cameras:
        return frame_cameras(self.frames)

    def with_views(self, views: list[View]) -> "Survey":
        """The same photos with other cameras."""
        by_photo = {view.photo.path: view for view in views}
        return replace(self, frames=[replace(frame, view=by_photo[frame.view.photo.path]) for frame in self.frames])

    def with_masks(self, masks: Masks) -> "Survey":
        return replace(self, masks=in_parallel(lambda frame: frame.layer(masks[frame.view.photo.path]), self.frames))

    def pixels(self, pair: tuple[int, int]) -> tuple[Pixels, Pixels]:
        first, second = (self.features[view].pixels[own] for view, own in zip(pair, self.matches[pair].T, strict=True))
        return first, second

    def on_mask(self, view: int, pixels: Pixels) -> Bool[np.ndarray, " n"]:
        assert self.masks
        mask = self.masks[view]
        columns, rows = np.nan_to_num(pixels).round().clip(0, np.subtract(mask.shape[::-1], 1)).astype(int).T
        return mask[rows, columns] > 127


@dataclass(frozen=True)
class Cloud:
    points: Vectors
    precision: Float[np.ndarray, " n"]  # the inverse variance of each, up to a common factor
    on_mask: Bool[np.ndarray, " n"] | None

    def select(self, index: np.ndarray) -> "Cloud":
        return Cloud(self.points[index], self.precision[index], None if self.on_mask is None else self.on_mask[index])


def take_survey(views: list[View], masks: Masks, effort: Effort) -> Survey:
    chosen = spread_out(np.array([view.centre for view in views]), effort.views)
    frames = [Frame.of(views[index], filled_box(views[index]), effort.megapixels) for index in chosen]
    layers = in_parallel(lambda frame: frame.develop("L", masks.get(frame.view.photo.path)), frames)
    greys = [grey for grey, _ in layers]
    features = without_still_background(in_parallel(lambda grey: detect(grey, effort.features), greys), 0.7)
    forward = np.array([frame.view.rotation[2] for frame in frames])
    nearest = np.argsort(-forward @ forward.T, axis=1)[:, :3]
    matches = match_overlapping(features, 3, {(view, int(other)) for view, row in enumerate(nearest) for other in row})
    return Survey(frames, greys, [mask for _, mask in layers if mask is not None] or None, features, matches)


def spread_out(centres: Vectors, count: int) -> list[int]:
    """Farthest-point sampling."""
    chosen, gaps = [0], np.full(len(centres), np.inf)
    while len(chosen) < min(count, len(centres)):
        gaps = np.minimum(gaps, np.linalg.norm(centres - centres[chosen[-1]], axis=1))
        gaps[chosen] = -1
        chosen.append(int(gaps.argmax()))
    return sorted(chosen)


def sparse_points(survey: Survey) -> Cloud:
    """Joins the matches that fit the cameras into tracks, and triangulates those."""
    cameras, counts = survey.cameras, [len(each) for each in survey.features]
    starts, views = np.cumsum([0, *counts]), np.repeat(np.arange(len(counts)), counts)
    rays = np.concatenate([ray_directions(cameras, view, each.pixels) for view, each in enumerate(survey.features)])
    links = [matches + starts[list(pair)] for pair, matches in survey.matches.items()]
    misses = [
        np.abs(epipolar_angles(cameras.centres[second] - cameras.centres[first], *rays[link.T]))
        for (first, second), link in zip(survey.matches, links, strict=True)
    ]
    # Rough cameras widen the gate.
    pixel = 1 / np.median(cameras.intrinsics[:, 0, 0])
    typical = np.median([np.quantile(miss, 0.3) for miss in misses if len(miss) >= 30] or [0])
    gate = np.clip(3 * typical, pixel, 10 * pixel)
    edges = np.concatenate(links)[np.concatenate(misses) < gate]
    nodes, ends = np.unique(edges, return_inverse=True)
    graph = coo_array((np.ones(len(edges)), tuple(ends.reshape(-1, 2).T)), shape=(len(nodes), len(nodes)))
    count, tracks = connected_components(graph, directed=False)

    origins = cameras.centres[views[nodes]]
    points, firmness = triangulate(origins, rays[nodes], tracks)
    arms, lengths = points[tracks] - origins, np.bincount(tracks, minlength=count)
    astray = np.bincount(tracks, np.linalg.norm(unit(arms) - rays[nodes], axis=1) > gate, count) > 0
    depths = np.bincount(tracks, np.linalg.norm(arms, axis=1), count) / lengths
    on_mask = None
    if survey.masks:
        hits = np.concatenate([survey.on_mask(view, each.pixels) for view, each in enumerate(survey.features)])
        on_mask = np.bincount(tracks, hits[nodes], count) > 0
    return Cloud(points, firmness / (depths**2 + 1e-300), on_mask).select(~astray & (firmness > _LEAST_FIRMNESS))
