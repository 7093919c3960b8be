"""Outlines from the segmenter."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from recon.capture.finding.clues import Clues
from recon.capture.finding.segmenter import FIRST_CORNER, LAST_CORNER, OFF, ON, Embedding, Segmenter
from recon.capture.finding.shots import Map, Region, Shot, depth_in, overlap
from recon.capture.finding.table import SURELY_TABLE
from recon.geometry.epipolar import Pixels


class Asker:
    """Asks about one shot."""

    def __init__(self, segmenter: Segmenter, shot: Shot, likeness: Map) -> None:
        self._segmenter, self._shot, self._table = segmenter, shot, likeness > SURELY_TABLE
        self._embedding: Embedding = segmenter.embed(shot.picture)

    def guess(self, clues: Clues) -> Region:
        """All things that are neither table nor room."""
        shot = self._shot
        pixels = np.argwhere(shot.dots(clues.probes(shot.frame.view)) & ~self._table)[:, ::-1]
        things = np.zeros(shot.shape, bool)
        for answer, score in self._answers(pixels[:, None], [ON]) if len(pixels) else ():
            rim = np.concatenate([answer[2], answer[-3], answer[:, 2], answer[:, -3]])
            if score > 0.75 and rim.mean() < 0.12 and not self._is_table(answer):
                things |= answer
        if len(dots := shot.pixels(clues.points)) >= 30:
            spread = dots[np.linspace(0, len(dots) - 1, 7).astype(int)[1:-1]]
            hints = np.concatenate([np.quantile(dots, [0.005, 0.995], axis=0), spread])
            answers = self._answers(hints[None], [FIRST_CORNER, LAST_CORNER] + [ON] * len(spread))
            marked = shot.dots(clues.points)
            answer, _ = max(answers, key=lambda each: each[0][marked].mean() + 0.3 * each[1])
            things |= answer & (not self._is_table(answer))
        return things

    def outline(self, expected: Region) -> Region:
        """The answer that is most like what the other photos lead one to expect."""
        if not (expected & ~self._table).any():
            return expected
        depth = depth_in(expected)
        left, top, width, height = cv2.boundingRect(expected.view(np.uint8))
        box = np.array([[left, top], [left + width - 1, top + height - 1]], float)
        on = _deepest(depth_in(expected & ~self._table), 6)
        boxed = np.zeros_like(expected)
        boxed[top : top + height, left : left + width] = True
        off = _deepest(depth_in(boxed & (~expected | self._table)), 3)
        answers = []
        for corners, ons, offs in ((box, on[:1], off[:0]), (box, on, off), (box[:0], on[:3], off)):
            kinds = [FIRST_CORNER, LAST_CORNER][: len(corners)] + [ON] * len(ons) + [OFF] * len(offs)
            if len(ons) or len(corners):
                answers += self._answers(np.concatenate([corners, ons, offs])[None], kinds)
        wanted = (depth > 0) & ~self._table
        return max(answers, key=lambda each: overlap(each[0], wanted) + each[1])[0]

    def _answers(self, hints: Float[np.ndarray, "questions hints 2"], kinds: list[int]) -> list[tuple[Region, float]]:
        logits, scores = self._segmenter.ask(self._embedding, hints, np.tile(kinds, (len(hints), 1)))
        # An answer that is sure of itself changes little with the threshold.
        firmness = (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clip(min=1)
        scores = (scores + firmness) / 2
        return [(self._shot.stretched(each) > 0, score) for each, score in zip(logits, scores.tolist(), strict=True)]

    def _is_table(self, answer: Region) -> bool:
        return bool(np.count_nonzero(answer & self._table) > 0.25 * np.count_nonzero(answer))


def _deepest(depth: Map, most: int) -> Pixels:
    """Pixels deep inside a region, one for each of its limbs."""
    depth = depth.copy()
    found: list[Sequence[int]] = []
    depth[[0, -1]] = depth[:, [0, -1]] = 0
    least = 0.012 * depth.size**0.5
    while len(found) < most:
        _, peak, _, pixel = cv2.minMaxLoc(depth)
        if peak < least:
            break
        found.append(pixel)
        cv2.circle(depth, pixel, int(min(1.3 * peak + 4 * least, 1e4)), 0, -1)
    return np.array(found, float).reshape(-1, 2)
