"""Outlines from the segmenter."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from skimage.segmentation import clear_border

from recon.finding.clues import Clues
from recon.finding.painting import Painter
from recon.finding.segmenter import FIRST_CORNER, LAST_CORNER, OFF, ON, Segmenter
from recon.finding.shots import Map, Region, Shot, depth_in, overlap, rim
from recon.finding.table import SURELY_TABLE
from recon.geometry.epipolar import Pixels

_FIRM = 1.0  # a logit that the model is sure of
_PAINTED_SCORE = 0.75
_ROOM = 0.08  # round the expected outline, as a share of the shot's side
_FEWEST_DOTS = 30  # sparse points that say anything about the outline


class Answer(NamedTuple):
    logits: Map
    score: float  # from 0 to 1

    @property
    def region(self) -> Region:
        return self.logits > 0


class Asker:
    """Asks about one shot."""

    def __init__(self, segmenter: Segmenter, shot: Shot, likeness: Map) -> None:
        self._segmenter, self._shot, self._table = segmenter, shot, likeness > SURELY_TABLE
        self._painter, self._open_table = Painter(shot, likeness), depth_in(self._table) > 3
        self._embedding = segmenter.embed(shot.picture)
        self._last: tuple[Region, list[Answer]] | None = None  # what was expected when it last asked, and the answers

    def guess(self, clues: Clues) -> Region:
        """All things that are neither table nor room."""
        shot = self._shot
        pixels = np.argwhere(shot.dots(clues.probes(shot.frame.view)) & ~self._table)[:, ::-1]
        things = [
            answer
            for answer in (self._ask(pixels[:, None], [ON]) if len(pixels) else ())
            if answer.score > 0.75 and rim(answer.region).mean() < 0.12
        ]
        if len(dots := shot.pixels(clues.points)) >= _FEWEST_DOTS:
            spread = dots[np.linspace(0, len(dots) - 1, 7).astype(int)[1:-1]]
            answers = self._ask_once(np.quantile(dots, [0.005, 0.995], axis=0), spread, spread[:0])
            marked = shot.dots(clues.points)
            things.append(max(answers, key=lambda each: self._region(each)[marked].mean() + 0.3 * each.score))
        regions = [region for region in map(self._region, things) if self._table[region].sum() <= 0.25 * region.sum()]
        # Colour finds wires and mirrors that the model passes over, but also runs off into the room.
        return np.any([clear_border(self._painter.guess(clues), 2), *regions], 0)

    def outline(self, expected: Region, clues: Clues) -> Region:
        """The surest answer that is like what is expected. Where the model wavers, the other photos decide."""
        wanted = expected & ~self._table
        if not wanted.any():
            return expected
        marked = self._shot.dots(clues.points) & wanted
        # The hull closes gaps that few photos look through, and their colour gives them away.
        depth = depth_in(expected)
        painted, gaps = self._painter.cut_round(depth), self._painter.like_the_room(depth)
        wanted &= ~gaps
        if self._last is None or overlap(self._last[0], expected) < 0.97:
            self._last = expected, self._answers(expected, wanted & painted, marked)
        depth /= self._shot.side
        # An answer is free to add a part that the hull lacks, or the hull could only shrink.
        judged = expected | (depth < -_ROOM) | self._table

        def merit(answer: Answer) -> float:
            region = self._region(answer) & judged
            fit = (overlap(region, wanted) + overlap(region, painted & judged)) / 2
            return fit + 1.5 * answer.score + (region[marked].mean() if marked.sum() >= _FEWEST_DOTS else 0)

        # Wires are too thin for the model.
        by_colour = Answer(np.where(painted, 3, -3).astype(np.float32), _PAINTED_SCORE)
        best = max(self._last[1] + [by_colour] * (not rim(painted).any()), key=merit)
        wavering = np.clip((0.97 - best.score) / 0.1, 0, 1)
        inside, outside = np.clip(100 * depth - 1.5, 0, 3), np.clip(-100 * (depth + _ROOM), 0, 6)
        prior = np.where(gaps, -3, np.where(painted, inside, -inside)) - outside
        return self._shot.stretched(best.logits) + wavering * prior - 6 * self._open_table > 0

    def _answers(self, expected: Region, wanted: Region, marked: Region) -> list[Answer]:
        left, top, width, height = cv2.boundingRect(expected.view(np.uint8))
        box = np.array([[left, top], [left + width - 1, top + height - 1]], float)
        roomy = box + _ROOM / 2 * self._shot.side * np.array([[-1], [1]])
        boxed = np.zeros_like(expected)
        boxed[top : top + height, left : left + width] = True
        on, off = _deepest(depth_in(wanted), 6), _deepest(depth_in(boxed & ~wanted), 3)
        off = np.concatenate([off, _deepest(depth_in(expected & ~wanted), 3)])
        questions = [(box, on[:1], off[:0]), (box, on, off), (box[:0], on[:3], off), (roomy, on, off[:0])]
        if marked.sum() >= _FEWEST_DOTS:
            # Seen from one side, the hull holds much more than the object, and the sparse points do not.
            gaps = -depth_in(marked) - 0.04 * self._shot.side
            questions.append((box, _deepest(depth_in(wanted & (gaps < 0)), 5), _deepest(gaps * ~wanted, 3)))
        return [answer for question in questions for answer in self._ask_once(*question)]

    def _ask_once(self, corners: Pixels, on: Pixels, off: Pixels) -> list[Answer]:
        kinds = [FIRST_CORNER, LAST_CORNER][: len(corners)] + [ON] * len(on) + [OFF] * len(off)
        return self._ask(np.concatenate([corners, on, off])[None], kinds) if kinds else []

    def _ask(self, hints: Float[np.ndarray, "questions hints 2"], kinds: list[int]) -> list[Answer]:
        logits, overlaps = self._segmenter.ask(self._embedding, hints, np.tile(kinds, (len(hints), 1)))
        firmness = (logits > _FIRM).sum((1, 2)) / (logits > -_FIRM).sum((1, 2)).clip(min=1)
        return list(map(Answer, logits, (overlaps + firmness) / 2, strict=True))

    def _region(self, answer: Answer) -> Region:
        return self._shot.stretched(answer.logits) > 0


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
