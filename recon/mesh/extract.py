"""A field's level set as a closed mesh, at a cost that grows with the surface rather than the volume."""

from collections.abc import Callable

import numpy as np
import trimesh
from jaxtyping import Float, Float32
from numpy.typing import ArrayLike

from recon.errors import InputError
from recon.mesh.lattice import Lattice
from recon.mesh.march import BATCH, Edges, SampledField, march
from recon.mesh.seeds import seed_cells

Field = Callable[[Float32[np.ndarray, "points 3"]], Float32[np.ndarray, " points"]]

MAX_RESOLUTION = 2048


def extract_surface(
    sdf: Field, lower: ArrayLike, upper: ArrayLike, resolution: int, level: float = 0.0
) -> trimesh.Trimesh:
    """The outward-facing, 2-manifold boundary of the part of the box where `sdf < level`; without faces if none is.

    `resolution` cubic cells span the box's longest side. A coarse search finds each piece of the surface, which is then
    followed from cell to cell, so `sdf` is asked only about those cells' corners and once about each vertex.
    """
    if not 1 <= resolution <= MAX_RESOLUTION:
        raise InputError(f"The mesh resolution is {resolution}; choose one from 1 to {MAX_RESOLUTION}.")
    lower, upper = np.asarray(lower, float), np.asarray(upper, float)

    def field(points: Float[np.ndarray, "points 3"]) -> Float32[np.ndarray, " points"]:
        values = np.empty(len(points), np.float32)
        for first in range(0, len(points), BATCH):
            values[first : first + BATCH] = sdf(points[first : first + BATCH].astype(np.float32))
        if not np.isfinite(values).all():
            raise FloatingPointError("The field to be meshed is not finite everywhere.")
        return values - np.float32(level)

    def second_secant_step(edges: Edges) -> Float[np.ndarray, " edges"]:
        guess = edges.linear_roots
        value = field(edges.starts + guess[:, None] * edges.steps)
        root_is_ahead = (value < 0) == (edges.before < 0)
        end_value = np.where(root_is_ahead, edges.after, edges.before)
        return guess + (root_is_ahead - guess) * value / (value - end_value)

    sampled = SampledField(field, Lattice.over(lower, upper, resolution))
    vertices, faces = march(sampled, seed_cells(sampled.at_nodes, sampled.lattice), second_secant_step)
    return trimesh.Trimesh(np.clip(vertices, lower, upper, out=vertices), faces, process=False)
