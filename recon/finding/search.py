"""From photos and cameras to outlines that agree with each other.

A few scouts guess what stands out; the space that their guesses share tells the object from the room. From then on,
each photo is outlined where the others' hull leads one to expect the object, and the hull is carved again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Protocol

import numpy as np

from recon.capture.develop import Box, sphere_box
from recon.capture.photos import in_parallel
from recon.capture.views import View, cameras_of
from recon.finding.clues import Clues
from recon.finding.hull import Grid, Hull, Votes, hull_of, main_hull, pieces
from recon.finding.shots import Map, Region, Shot
from recon.finding.table import TableViews
from recon.placing.survey import spread_out

_SCOUTS, _KEYS = 12, 60  # photos
_SCOUT_MEGAPIXELS, KEY_MEGAPIXELS, _WITNESS_MEGAPIXELS = 0.2, 0.3, 0.5
MARGIN = 0.1  # round the object in a shot, as a share of its size
_ROUNDS = 3
_FORGIVEN = 0.1  # the share of the outlines that may miss a part of the hull


class Outliner(Protocol):
    """Draws on one shot."""

    def guess(self, clues: Clues) -> Region:
        """Holds the object, and maybe other things."""

    def outline(self, expected: Region, clues: Clues) -> Region:
        """`expected` is more often too large than too small."""


Method = Callable[[Shot, Map], Outliner]  # from a shot and its likeness to the table


@dataclass(frozen=True)
class Agreement:
    shots: list[Shot]
    outlines: list[Region]
    hull: Hull
    table: TableViews


def search(
    views: list[View], clues: Clues, method: Method, goes_on: Callable[[list[Shot], list[Region]], bool]
) -> Agreement | None:
    """`goes_on` is given the scouts' outlines, long before the rest are drawn. If it says no, they are the result."""
    keys = _spread(views, _KEYS)
    witnesses = [] if clues.table is None else keys
    table = TableViews(clues.table, in_parallel(lambda view: Shot.of(view, None, _WITNESS_MEGAPIXELS), witnesses))

    def prepared(
        chosen: list[View], box_of: Callable[[View], Box | None], megapixels: float
    ) -> tuple[list[Shot], list[Outliner]]:
        boxed = [pair for pair in zip(chosen, in_parallel(box_of, chosen), strict=True) if pair[1] is not None]
        shots = in_parallel(lambda pair: Shot.of(*pair, megapixels), boxed)
        return shots, in_parallel(lambda shot: method(shot, table.likeness(shot)), shots)

    overviews = list(compress(keys, cameras_of(keys).stand_back(clues.middle.centre)))
    scouts, reach = _spread(overviews, _SCOUTS), clues.reach
    if clues.pick:
        scouts = [clues.pick.view, *(view for view in scouts if view is not clues.pick.view)]
    shots, outliners = prepared(scouts, lambda view: sphere_box(view, reach.centre, reach.radius), _SCOUT_MEGAPIXELS)
    guesses = in_parallel(lambda at: outliners[at].guess(clues) & shots[at].allowed, range(len(shots)))
    hull = _chosen(shots, guesses, clues)
    if not hull or not (rough := _agreed(shots, outliners, hull, clues, 64)):
        return None
    if not goes_on(shots, rough[1]):
        return Agreement(shots, rough[1], rough[0], table)
    shots, outliners = prepared(keys, lambda view: rough[0].box(view, MARGIN), KEY_MEGAPIXELS)
    if not (fine := _agreed(shots, outliners, rough[0], clues, 96)):
        return None
    return Agreement(shots, fine[1], fine[0], table.behind(fine[0]))


def _spread(views: list[View], most: int) -> list[View]:
    return [views[index] for index in spread_out(np.array([view.centre for view in views]), most)]


def _chosen(shots: list[Shot], guesses: list[Region], clues: Clues) -> Hull | None:
    """Of the things that the guesses share, the one that the user picked, or else the bulk of the middle."""
    votes = Votes.of(Grid.round(clues.reach, 72), shots, guesses, 0.2)
    solid = votes.solid(0.5, clues.table)
    if clues.pick:
        # The first shot alone parts it from a neighbour that touches it.
        solid = np.minimum(solid, Votes.of(votes.grid, shots[:1], guesses[:1], 0).depths)
        labels = pieces(solid)
        met = labels[votes.grid.cells(clues.pick.points(clues.reach, 200))]
        sizes = np.bincount(labels.ravel())[met] * (met > 0)
        return hull_of(votes.grid, solid, np.isin(labels, met[sizes > 0.1 * sizes.max(initial=0)][:1]))
    labels = pieces(solid)
    gaps = np.linalg.norm(votes.grid.places(np.argwhere(labels)) - clues.middle.centre, axis=1) / clues.middle.radius
    weights = np.bincount(labels[labels > 0], np.exp(-4 * gaps**2), 1)
    return hull_of(votes.grid, solid, (labels > 0) & (labels == weights.argmax()))


def _agreed(
    shots: list[Shot], outliners: list[Outliner], hull: Hull, clues: Clues, cells: int
) -> tuple[Hull, list[Region]] | None:
    def outline(at: int) -> Region:
        expected = hull.shadow(shots[at])
        return shots[at].settled(outliners[at].outline(expected, clues), expected)

    for _ in range(_ROUNDS):
        outlines = in_parallel(outline, range(len(shots)))
        votes = Votes.of(hull.grid(cells), shots, outlines, _FORGIVEN)
        if not (carved := main_hull(votes.grid, votes.solid(0.25, clues.table))):
            return None
        hull = carved
    return hull, outlines
