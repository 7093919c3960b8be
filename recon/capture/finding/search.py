"""From photos and cameras to outlines that agree with each other."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recon.capture.develop import Box, sphere_box
from recon.capture.finding.clues import Clues
from recon.capture.finding.hull import Grid, Hull, Votes, hull_of, main_hull, pieces
from recon.capture.finding.shots import Map, Region, Shot, joined_to
from recon.capture.finding.table import table_likeness
from recon.capture.photos import in_parallel
from recon.capture.survey import spread_out
from recon.capture.views import View

log = logging.getLogger(__name__)
_SCOUTS, _KEYS = 12, 60
_SCOUT_MEGAPIXELS, KEY_MEGAPIXELS = 0.2, 0.3
MARGIN = 0.1


class Outliner(Protocol):
    """Draws on one shot."""

    def guess(self, clues: Clues) -> Region:
        """Holds the object, and maybe other things."""

    def outline(self, expected: Region) -> Region: ...


Method = Callable[[Shot, Map], Outliner]


@dataclass(frozen=True)
class Agreement:
    shots: list[Shot]
    outlines: list[Region]
    hull: Hull
    wide: Hull | None


def search(views: list[View], clues: Clues, method: Method) -> Agreement | None:
    views = [views[index] for index in spread_out(np.array([view.centre for view in views]), _KEYS)]
    wholes = in_parallel(lambda view: Shot.of(view, None, 0.5), views)

    def prepared(boxes: list[tuple[View, Box | None]], megapixels: float) -> tuple[list[Shot], list[Outliner]]:
        shots = in_parallel(lambda each: Shot.of(*each, megapixels), [each for each in boxes if each[1] is not None])
        maps = table_likeness(shots, wholes, clues.table)
        return shots, [method(shot, likeness) for shot, likeness in zip(shots, maps, strict=True)]

    scouts = [views[index] for index in spread_out(np.array([view.centre for view in views]), _SCOUTS)]
    if clues.pick:
        scouts = [clues.pick.view, *(view for view in scouts if view is not clues.pick.view)]
    shots, outliners = prepared(
        [(view, sphere_box(view, clues.reach.centre, clues.reach.radius)) for view in scouts], _SCOUT_MEGAPIXELS
    )
    guesses = [outliner.guess(clues) for outliner in outliners]
    hull = _chosen(shots, guesses, clues)
    rough = _agreed(shots, outliners, hull, clues, 64) if hull else None
    if rough is None:
        return None
    shots, outliners = prepared([(view, rough.hull.box(view, MARGIN)) for view in views], KEY_MEGAPIXELS)
    return _agreed(shots, outliners, rough.hull, clues, 96)


def _chosen(shots: list[Shot], guesses: list[Region], clues: Clues) -> Hull | None:
    """Of the things that the guesses share, the one that the user picked, or else the bulk of the middle."""
    votes = Votes.of(Grid.round(clues.reach, 72), shots, guesses, 4)
    solid = votes.solid(0.2, 0.5, clues.table)
    if clues.pick:
        # The first shot alone parts it from a neighbour that touches it.
        solid = np.minimum(solid, Votes.of(votes.grid, shots[:1], guesses[:1], 1).depths[0])
        labels = pieces(solid)
        met = labels[votes.grid.cells(clues.pick.points(clues.reach, 200))]
        sizes = np.bincount(labels.ravel())[met] * (met > 0)
        first = met[sizes > 0.1 * sizes.max(initial=0)][:1]
        return hull_of(votes.grid, solid, np.isin(labels, first))
    labels = pieces(solid)
    gaps = np.linalg.norm(votes.grid.places(np.argwhere(labels)) - clues.middle.centre, axis=1) / clues.middle.radius
    weights = np.bincount(labels[labels > 0], np.exp(-4 * gaps**2), 1)
    return hull_of(votes.grid, solid, (labels > 0) & (labels == weights.argmax()))


def _agreed(shots: list[Shot], outliners: list[Outliner], hull: Hull, clues: Clues, cells: int) -> Agreement | None:
    for _ in range(2):
        expected = [hull.shadow(shot) for shot in shots]
        outlines = [joined_to(each.outline(shadow), shadow) for each, shadow in zip(outliners, expected, strict=True)]
        votes = Votes.of(hull.grid(cells), shots, outlines, 1 + len(shots) // 4)
        if not (agreed := main_hull(votes.grid, votes.solid(0.1, 0.25, clues.table))):
            return None
        hull = agreed
    return Agreement(shots, outlines, hull, main_hull(votes.grid, votes.solid(0.25, 0, clues.table)))
