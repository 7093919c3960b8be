"""Rays against a mesh, with Embree."""

from typing import NamedTuple

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from jaxtyping import Bool, Float, Int

from recon.geometry.vectors import Points
from recon.mesh.march import Faces


class Hits(NamedTuple):
    faces: Int[np.ndarray, " rays"]  # -1 for a miss
    weights: Float[np.ndarray, "rays 3"]  # of the face's corners
    distances: Float[np.ndarray, " rays"]  # in lengths of the ray's direction


class RayCaster:
    def __init__(self, vertices: Points, faces: Faces) -> None:
        self._scene = EmbreeScene()
        TriangleMesh(self._scene, vertices.astype(np.float32), faces.astype(np.int32))

    def first_hits(self, origins: Points, directions: Points) -> Hits:
        found = self._scene.run(origins.astype(np.float32), directions.astype(np.float32), output=1)
        return Hits(found["primID"], np.stack([1 - found["u"] - found["v"], found["u"], found["v"]], 1), found["tfar"])

    def is_clear(self, origins: Points, directions: Points) -> Bool[np.ndarray, " rays"]:
        return self._scene.run(origins.astype(np.float32), directions.astype(np.float32), query="OCCLUDED") == -1
