"""What a click on a mesh means."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from recon.geometry.vectors import unit
from recon.mesh.triangles import Shell, area_vectors, bounds, covered_grid_points
from recon.viewer.page import Ray, Vector

# Shares of the mesh's size: how far from a click its side is followed, step by step, and how far it may leave a plane.
_REACHES, _FLATNESS = (0.06, 0.12, 0.25), 0.01
_FINGERTIP = 0.02
_SAME_SIDE = np.cos(np.radians(20))


@dataclass(frozen=True)
class Hit:
    shell: Shell
    point: Vector
    face: int

    @classmethod
    def of(cls, shell: Shell, ray: Ray) -> "Hit | None":
        """The first that the ray meets."""
        offsets = shell.vertices - ray.origin
        across, along = offsets @ null_space(ray.direction[None]), offsets @ ray.direction
        hits = [
            (float(weights @ along[shell.faces[face]] / weights.sum()), int(face))
            for faces, _, areas in covered_grid_points(across, shell.faces, np.array([1, 1]))
            for face, weights in zip(faces, areas, strict=True)
        ]
        if not (ahead := [hit for hit in hits if hit[0] > 0]):
            return None
        distance, face = min(ahead)
        return cls(shell, ray.origin + distance * ray.direction, face)

    def side_normal(self) -> Vector:
        """Of the flat stretch round the point, which one small face of a rough scan would give badly."""
        vertices, faces = self.shell
        size, offsets = np.ptp(bounds(vertices), axis=0).max(), vertices[faces[:, 0]] - self.point
        distances = np.linalg.norm(offsets, axis=1) / size
        distances[self.face] = 0
        near = distances < _REACHES[-1]
        offsets, distances, vectors = offsets[near] / size, distances[near], area_vectors(vertices, faces[near])
        normals, own = unit(vectors), unit(vectors[distances.argmin()])
        normal = unit(vectors[(distances < _FINGERTIP) & (normals @ own > 0.5)].sum(axis=0))
        for reach in _REACHES:
            is_along = (distances < reach) & (np.abs(offsets @ normal) < _FLATNESS) & (normals @ normal > _SAME_SIDE)
            normal = unit(vectors[is_along].sum(axis=0)) if is_along.any() else normal
        return normal
