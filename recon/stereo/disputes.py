"""Finding where a mask misses a part that the others include, or includes what they cannot account for.

A right mask is covered by the hull of all. A pixel that the hull leaves bare claims the places on its ray that the
fewest masks leave out, and a place with clearly more claims than such masks is part of the object.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy import ndimage

from recon.capture.capture import Capture
from recon.capture.photos import in_parallel
from recon.geometry.cameras import Cameras
from recon.stereo.cones import Cones, Mask, cells_at

_NODES = 64  # along a side of the grid over the unit sphere
_ALONE = 0.15  # of the others' hull; a mask that cuts off less is not suspected
_BARE = 0.05  # of the others' masks; one that leaves more of them unexplained is wrong
_MAJORITY, _FEWEST_CELLS = 1.5, 4

Cells = Bool[np.ndarray, "rows columns"]


class Dispute(NamedTuple):
    missed: Bool[np.ndarray, "height width"]
    extra: Bool[np.ndarray, "height width"]


def _grown(cells: Cells, reach: int) -> Cells:
    return ndimage.binary_dilation(cells, np.ones((3, 3)), reach)


class _Ballot:
    """The nodes that at most half of the masks leave out, and how many do. A photo's cells are about as wide."""

    def __init__(self, capture: Capture, cones: Cones, voters: list[int], tolerance: float) -> None:
        spacing, self.count, self.shape = 2 / _NODES, len(voters), cones.masks.shape[1:]
        self.cones, self.voters = cones, voters
        self.cell = max(1, round(spacing / capture.cameras.footprint))
        self.slack, self.grid = 0.6 * self.cell + tolerance, [-(-size // self.cell) for size in self.shape]
        nodes = (np.indices((_NODES,) * 3).reshape(3, -1).T + 0.5) * spacing - 1
        nodes = nodes[np.linalg.norm(nodes, axis=1) < 1]
        if capture.support is not None:
            nodes = nodes[nodes @ capture.support[:3] + capture.support[3] > -spacing]
        against, objector = np.zeros((2, len(nodes)), int)
        for number, view in enumerate(voters):
            objects = cones.outside(view, nodes) > self.slack
            against[objects], objector[objects] = against[objects] + 1, view
            # Most nodes are left out by nearly every mask, and can be dropped early.
            kept = against <= min(self.count / 2, number / 2 + 6)
            nodes, against, objector = nodes[kept], against[kept], objector[kept]
        self.objector: Int[np.ndarray, " n"] = objector  # the last one
        self.nodes: Float[np.ndarray, "n 3"] = nodes
        self.against: Int[np.ndarray, " n"] = against

    def cells(self, mask: Mask) -> Cells:
        middles = np.pad(mask, (0, self.cell))[self.cell // 2 :: self.cell, self.cell // 2 :: self.cell]
        return middles[: self.grid[0], : self.grid[1]] > 127

    def pixels(self, cells: Cells) -> Bool[np.ndarray, "height width"]:
        return cells.repeat(self.cell, 0).repeat(self.cell, 1)[: self.shape[0], : self.shape[1]]

    def fewest(self, cameras: Cameras, view: int, chosen: Bool[np.ndarray, " n"]) -> Int[np.ndarray, "rows columns"]:
        """For each cell, the least `against` of the chosen nodes on its ray or beside it; `count` without any."""
        (rows, columns), seen = cells_at(cameras, view, self.nodes[chosen], self.cell)
        least = np.full(self.grid, self.count)
        np.minimum.at(least, (rows[seen], columns[seen]), self.against[chosen][seen])
        return ndimage.minimum_filter(least, 3)

    def rogue(self) -> int | None:
        """A mask that alone cuts off much of what the others need. Its bare rays would claim all that is near."""
        agreed, sole = self.against == 0, np.bincount(self.objector[self.against == 1], minlength=1)
        if self.count < 4 or sole.max() <= _ALONE * (sole.max() + agreed.sum()):
            return None
        suspect = int(sole.argmax())
        without, bared, area = agreed | ((self.against == 1) & (self.objector == suspect)), 0, 0
        for view in set(self.voters) - {suspect}:
            inside = self.cells(self.cones.masks[view])
            before, after = (self.fewest(self.cones.cameras, view, own) < self.count for own in (without, agreed))
            bared, area = bared + (inside & before & ~after).sum(), area + inside.sum()
        return suspect if bared > _BARE * area else None

    def restored(self) -> Bool[np.ndarray, " n"]:
        cones, claims = self.cones, np.zeros(len(self.nodes), int)
        for view in self.voters:
            least = self.fewest(cones.cameras, view, self.against >= 0)
            places, seen = cells_at(cones.cameras, view, self.nodes, self.cell)
            claims += seen & self.cells(cones.masks[view])[places] & (self.against == least[places])
        return (claims > _MAJORITY * self.against) & (self.against > 0)


def disputes_of(
    capture: Capture, masks: UInt8[np.ndarray, "views height width"], cones: Cones, tolerance: float
) -> dict[int, Dispute]:
    """By view. `cones` are those of some of the `masks`, whose outlines may be `tolerance` pixels off."""
    ballot, cameras = _Ballot(capture, cones, list(range(len(cones.masks))), tolerance), capture.cameras
    while (rogue := ballot.rogue()) is not None:
        ballot = _Ballot(capture, cones, [view for view in ballot.voters if view != rogue], tolerance)
    restored = ballot.restored()
    likely = ballot.against <= (np.median(ballot.against[restored]) if restored.any() else 0)

    def dispute(view: int) -> Dispute | None:
        inside = ballot.cells(masks[view])
        clear = ~_grown(inside, 2 + int(ballot.slack / ballot.cell))
        claimed, possible = (ballot.fewest(cameras, view, own) < ballot.count for own in (restored, likely | restored))
        # Where a part joins the rest few rays are bare, so the claims spread to where no more masks object.
        missed = ndimage.binary_propagation(claimed & clear, mask=possible & clear)
        extra = inside & ~possible
        # A mask that had no vote is held to the hull of the others.
        missed |= (ballot.fewest(cameras, view, ballot.against == 0) < ballot.count) & ~_grown(~clear, 2)
        if missed.sum() + extra.sum() < _FEWEST_CELLS:
            return None
        missed = _grown(missed, 4 + int(ballot.slack / ballot.cell))
        on_object = masks[view] > 127
        return Dispute(ballot.pixels(missed) & ~on_object, ballot.pixels(_grown(extra, 1)) & on_object)

    return {view: found for view, found in enumerate(in_parallel(dispute, range(len(capture)))) if found is not None}
