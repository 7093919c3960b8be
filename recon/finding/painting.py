"""Outlines without a model: a cut between the colours and the grain of the object and those of its surroundings."""

import cv2
import numpy as np
from jaxtyping import Int
from scipy.ndimage import gaussian_filter

from recon.finding.clues import Clues
from recon.finding.cut import cheapest_cut
from recon.finding.shots import Map, Region, Shot, blurred, depth_in
from recon.finding.table import SURELY_TABLE

_SIDE = 280  # of the picture that is cut
_COLOUR_BINS, _GRAIN_BINS = (20, 40, 40), (12, 12)
_SMOOTHNESS = 4.0
_ENOUGH_POINTS = 200  # to show how far the object reaches


class Painter:
    """Draws on one shot."""

    def __init__(self, shot: Shot, likeness: Map) -> None:
        self._shot = shot
        self._size = tuple(max(2, round(length * min(1, _SIDE / shot.side))) for length in shot.frame.size)
        lab = cv2.cvtColor(shot.picture / np.float32(255), cv2.COLOR_RGB2Lab)
        fine = cv2.GaussianBlur(lab[..., 0], (0, 0), 0.6) - cv2.GaussianBlur(lab[..., 0], (0, 0), 1.2)
        roughness = cv2.GaussianBlur(np.log(np.abs(fine) / (lab[..., 0] + 20) + 3e-4), (0, 0), 2)
        lab, roughness, likeness = map(self._reduced, (lab, roughness, likeness))
        self._table = likeness > SURELY_TABLE
        lightness, *hues = cv2.split(lab)
        # Most things are nearly grey, so the bins are finest there.
        hues = [0.5 + np.arcsinh(hue / 12) / 5.2 for hue in hues]
        self._cues = [
            (_binned([lightness / 100, *hues], _COLOUR_BINS), _COLOUR_BINS),
            (_binned([(roughness + 8.2) / 5, (likeness + 0.1) / 1.1], _GRAIN_BINS), _GRAIN_BINS),
        ]
        steps = [np.square(np.diff(lab, axis=axis, append=lab.take([-1], axis))).sum(2) for axis in (0, 1)]
        typical = 4 * np.median(steps) + 4
        self._costs = _SMOOTHNESS * (0.15 + 1 / (1 + np.stack(steps) / typical))

    def guess(self, clues: Clues) -> Region:
        """What looks like the middle of the picture, or the sparse points, and unlike its rim or the table."""
        shot = self._shot
        seeds = clues.points if len(clues.points) >= _ENOUGH_POINTS else clues.probes(shot.frame.view)
        if len(clues.points) < _ENOUGH_POINTS and not clues.pick:
            seeds = (seeds + clues.middle.centre) / 2
        return self.grown_from(shot.dots(seeds))

    def grown_from(self, seeds: Region) -> Region:
        if not seeds.any():
            return seeds
        dots = self._reduced(seeds.astype(np.float32)) > 0
        gaps = -depth_in(dots) / dots.size**0.5
        return self._cut(np.clip(1 - gaps / 0.08, -2, 1), gaps < 0.04, gaps > 0.2, 4)

    def outline(self, expected: Region, clues: Clues) -> Region:
        return self.cut_round(depth_in(expected))

    def cut_round(self, expected: Map) -> Region:
        """`expected` is the depth in the expected outline."""
        depth = self._reduced(expected) / self._shot.side
        return self._cut(np.clip(depth / 0.01, -3, 0) + np.clip(depth / 0.04, 0, 1.5), depth > 0.005, depth < -0.005, 2)

    def like_the_room(self, expected: Map) -> Region:
        """Where colour and grain are much commoner round the expected outline than inside it."""
        inside = self._reduced(expected) > 0
        return self._shot.stretched(blurred(self._odds(inside, ~inside), 1)) < -1.5

    def _odds(self, inside: Region, outside: Region) -> Map:
        colour, grain = (_log_odds(*cue, inside, outside) for cue in self._cues)
        return (colour + grain).astype(np.float32)

    def cut_near(self, expected: Region) -> Region:
        """For a hull that many outlines have carved, which is off by a few pixels but for its gaps."""
        depth = self._reduced(depth_in(expected)) / self._shot.side
        return self._cut(np.clip(depth / 0.004 - 1, -12, 3), depth > 0.005, depth < -0.005, 1)

    def _cut(self, prior: Map, inside: Region, outside: Region, rounds: int) -> Region:
        """GrabCut's turns: learn both sides' looks, then cut between them. `prior` is in log odds."""
        inside, outside = inside & ~self._table, outside | self._table
        share = inside.astype(np.float32)
        for _ in range(rounds):
            odds = prior - 2 * self._table + self._odds(inside, outside)
            share = cheapest_cut(odds.astype(np.float32), self._costs, share)
            inside, outside = share > 0.5, share <= 0.5
        return self._shot.stretched(cv2.GaussianBlur(share, (0, 0), 0.7)) > 0.5

    def _reduced(self, values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, self._size, interpolation=cv2.INTER_AREA)


def _binned(shares: list[Map], bins: tuple[int, ...]) -> Int[np.ndarray, "height width"]:
    cells = [(share * count).astype(int) for share, count in zip(shares, bins, strict=True)]
    return np.ravel_multi_index(cells, bins, mode="clip")


def _log_odds(cells: Int[np.ndarray, "height width"], bins: tuple[int, ...], inside: Region, outside: Region) -> Map:
    """How much more often each pixel's bin occurs inside than outside."""
    total = int(np.prod(bins))
    counts = (np.bincount(cells[side], minlength=total).reshape(bins).astype(np.float32) for side in (inside, outside))
    here, there = (gaussian_filter(count / max(count.sum(), 1), 0.7, mode="nearest") + 0.01 / total for count in counts)
    return np.log(here / there).clip(-4, 4).ravel()[cells]
