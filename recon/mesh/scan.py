"""Where the lines of a lattice pierce a closed mesh: its inside, its distance and even samples of it, all at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from recon.capture.photos import in_parallel, in_parts
from recon.geometry.vectors import Points, unit
from recon.mesh.lattice import Lattice, node_keys, split_keys
from recon.mesh.march import Edges, Faces
from recon.mesh.triangles import NUDGE, area_vectors, covered_grid_points

# In cells: crossings further outside the lattice are moved in to here, and no distance is reported beyond it.
_REACH = 16
# Every wall has an axis with at least this cosine to its normal; along the others, its thickness is too noisy.
_SQUARELY = 0.5
_OTHER_AXES = ([1, 2], [2, 0], [0, 1])


@dataclass(frozen=True)
class Scan:
    """The crossings, sorted by axis, then line, then place on the line."""

    lattice: Lattice
    keys: Float[np.ndarray, " crossings"]  # that order as one number, which grows by 1 a cell along a line
    points: Points
    normals: Points
    axes: Int[np.ndarray, " crossings"]
    faces: Int[np.ndarray, " crossings"]
    entering: Bool[np.ndarray, " crossings"]

    @classmethod
    def of(cls, vertices: Points, faces: Faces, lattice: Lattice) -> "Scan":
        coordinates = lattice.coordinates(vertices)
        # Most faces of a fine mesh lie between the lines; comparing the keys of their corners' cells finds them.
        a, b, c = node_keys(np.clip(np.ceil(coordinates + NUDGE.mean()), 0, lattice.shape).astype(int))[faces.T]
        spans = [differs > 0 for differs in split_keys((a ^ b) | (a ^ c))]

        def along_axis(axis: int) -> list[tuple[np.ndarray, ...]]:
            found, across = list[tuple[np.ndarray, ...]](), _OTHER_AXES[axis]
            near = np.flatnonzero(spans[across[0]] & spans[across[1]])
            for face, line, areas in covered_grid_points(coordinates[:, across], faces[near], lattice.shape[across]):
                at = np.empty((len(face), 3))
                at[:, across] = line
                along = np.vecdot(areas, coordinates[faces[near[face]], axis]) / areas.sum(axis=1)
                at[:, axis] = np.clip(along, -_REACH, lattice.shape[axis] + _REACH)
                found.append((_keys(lattice, at, axis), at, np.full(len(face), axis), near[face], areas[:, 0] < 0))
            return found

        found = [batch for batches in in_parallel(along_axis, range(3)) for batch in batches]
        keys, at, axes, hit, entering = (np.concatenate(column) for column in zip(*found, strict=True))
        order = np.argsort(keys)
        normals = unit(area_vectors(vertices, faces[hit[order]]))
        return cls(
            lattice, keys[order], lattice.positions(at[order]), normals, axes[order], hit[order], entering[order]
        )

    @cached_property
    def areas(self) -> Float[np.ndarray, " crossings"]:
        """The surface that each crossing stands for."""
        return self.lattice.spacing**2 / np.abs(self.normals).sum(axis=1)

    @property
    def open_share(self) -> float:
        """The share of the lines that enter the mesh and leave it a different number of times."""
        return float(np.mean(np.add.reduceat(np.where(self.entering, 1, -1), self._line_starts) != 0))

    @cached_property
    def inside_after(self) -> Bool[np.ndarray, " crossings"]:
        """Whether the line runs inside the mesh from each crossing to its next."""
        steps = np.where(self.entering, 1, -1)
        windings, starts = np.cumsum(steps), self._line_starts
        windings -= (windings - steps)[starts].repeat(np.diff(starts, append=len(steps)))
        windings[starts - 1] = 0
        return windings > 0

    @cached_property
    def _line_starts(self) -> Int[np.ndarray, " lines"]:
        return np.flatnonzero(np.diff(self.keys // _line_length(self.lattice), prepend=-1))

    @cached_property
    def _fenced(self) -> tuple[Float[np.ndarray, " fences"], Bool[np.ndarray, " gaps"]]:
        return np.r_[-np.inf, self.keys, np.inf], np.r_[False, self.inside_after]

    def signed_distance(self, points: Points) -> Float[np.ndarray, " points"]:
        """At nodes: the distance to the plane through the nearest crossing on each axis, negative inside."""
        return in_parts(self._signed_distance, points)

    def _signed_distance(self, points: Points) -> Float[np.ndarray, " points"]:
        nodes = np.rint(self.lattice.coordinates(points))
        fences, inside = self._fenced
        votes, closeness = np.zeros(len(nodes), np.int8), np.full(len(nodes), 1 / _REACH**2)
        for axis in range(3):
            keys = _keys(self.lattice, nodes, axis)
            gap = np.searchsorted(self.keys, keys)
            votes += inside[gap]
            distance = np.minimum(keys - fences[gap], fences[gap + 1] - keys)
            closeness += (distance < _REACH) / np.maximum(distance, 1e-6) ** 2
        covered = self.lattice.is_inner(nodes)
        return np.where(covered, np.where(votes >= 2, -1, 1) / np.sqrt(closeness), _REACH) * self.lattice.spacing

    def roots(self, edges: Edges) -> Float[np.ndarray, " edges"]:
        """The exact crossing on edges whose values are still `signed_distance`'s, and the linear root on others."""
        shares, axes = edges.linear_roots.astype(float), edges.steps.argmax(axis=1)
        exact = np.isclose(self.signed_distance(edges.starts), edges.before, rtol=1e-3, atol=0)
        exact &= np.isclose(self.signed_distance(edges.starts + edges.steps), edges.after, rtol=1e-3, atol=0)
        for axis in range(3):
            rows = np.flatnonzero(exact & (axes == axis))
            keys = _keys(self.lattice, np.rint(self.lattice.coordinates(edges.starts[rows])), axis)
            ahead = self._fenced[0][np.searchsorted(self.keys, keys) + 1] - keys
            shares[rows[ahead <= 1]] = ahead[ahead <= 1]
        return shares

    def thin_walls(self, thickness: float) -> Int[np.ndarray, " walls"]:
        """Crossings from which the line reaches, at the next one, the far side of a wall thinner than `thickness`."""
        first = np.flatnonzero(self.inside_after)
        near, far = self.normals[first], self.normals[first + 1]
        chords = (self.keys[first + 1] - self.keys[first]) * self.lattice.spacing
        # Along the normal the wall is thinner than along the line.
        slants = np.abs(unit(near - far)[np.arange(len(first)), self.axes[first]])
        # The largest ball that touches both sides, so that a rod measures its diameter wherever it is hit.
        is_thin = 2 * chords * slants < thickness * np.linalg.norm(near - far, axis=1)
        return first[is_thin & (np.vecdot(near, far) < -0.7) & (slants > _SQUARELY)]

    def thin_share(self, thickness: float) -> float:
        """The share of the surface that is on such walls."""
        slants = np.abs(self.normals[self.thin_walls(thickness)])
        areas = self.lattice.spacing**2 / np.maximum((slants * (slants > _SQUARELY)).sum(axis=1), _SQUARELY)
        return min(1.0, float(2 * areas.sum() / self.areas.sum()))


def _line_length(lattice: Lattice) -> int:
    return int(lattice.shape.max()) + 4 * _REACH


def _keys(lattice: Lattice, coordinates: Points, axis: int) -> Float[np.ndarray, " points"]:
    length, (u, v) = _line_length(lattice), sorted(_OTHER_AXES[axis])
    return (
        ((axis * length + coordinates[:, u]) * length + coordinates[:, v]) * length + coordinates[:, axis] + 2 * _REACH
    )
