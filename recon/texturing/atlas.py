"""A mesh unfolded into a square texture."""

from dataclasses import dataclass

import numpy as np
import xatlas
from jaxtyping import Float, Int, UInt8
from scipy.ndimage import distance_transform_edt

from recon.geometry.vectors import Points, unit
from recon.mesh.march import Faces
from recon.mesh.triangles import area_vectors, covered_grid_points, sum_at_vertices

_PADDING = 2
# xatlas's time grows faster than a mesh's faces, so larger meshes are cut into parts first.
_FACES_A_PART = 1500


@dataclass(frozen=True)
class Atlas:
    """Vertices are repeated along the seams. Texture coordinates run right and up, from 0 to 1."""

    originals: Int[np.ndarray, " split"]  # the mesh's vertex that each one repeats
    faces: Faces
    uvs: Float[np.ndarray, "split 2"]
    size: int

    @classmethod
    def unfold(cls, vertices: Points, faces: Faces, size: int) -> "Atlas":
        area = np.linalg.norm(area_vectors(vertices, faces), axis=1).sum()
        # xatlas takes faces under a fixed area for empty, so it gets a mesh as large as the texture.
        positions = (vertices * size / np.sqrt(area)).astype(np.float32)
        atlas, used = xatlas.Atlas(), []
        for part in _parts(vertices[faces].mean(axis=1), np.arange(len(faces))):
            numbers, renumbered = np.unique(faces[part], return_inverse=True)
            atlas.add_mesh(positions[numbers], renumbered.reshape(-1, 3).astype(np.uint32))
            used.append(numbers)
        packing = xatlas.PackOptions()
        packing.resolution, packing.padding = size, _PADDING
        atlas.generate(pack_options=packing)
        originals, corners, uvs = zip(*(atlas[part] for part in range(len(used))), strict=True)
        offsets = np.cumsum([0, *map(len, uvs)])[:-1]
        return cls(
            np.concatenate([numbers[local] for numbers, local in zip(used, originals, strict=True)]),
            np.concatenate([local + offset for local, offset in zip(corners, offsets, strict=True)]),
            np.concatenate(uvs),
            size,
        )

    def texels(self) -> tuple[Int[np.ndarray, "texels 2"], Int[np.ndarray, " texels"], Float[np.ndarray, "texels 3"]]:
        """The row and column of each texel in a chart, its face, and the weights of that face's corners."""
        rows_and_columns = np.stack([1 - self.uvs[:, 1], self.uvs[:, 0]], axis=1).astype(float) * self.size - 0.5
        batches = covered_grid_points(rows_and_columns, self.faces, np.array([self.size] * 2))
        faces, places, areas = (np.concatenate(column) for column in zip(*batches, strict=True))
        return places, faces, (areas / areas.sum(axis=1, keepdims=True)).astype(np.float32)

    def tangents(self, vertices: Points, normals: Points) -> Float[np.ndarray, "split 4"]:
        """As glTF's: the direction in which u grows, and the sign that makes normal x tangent the way v grows."""
        sides = vertices[self.faces[:, 1:]] - vertices[self.faces[:, :1]]
        (u1, v1), (u2, v2) = (self.uvs[self.faces[:, 1:]] - self.uvs[self.faces[:, :1]]).transpose(1, 2, 0)[..., None]
        handed = np.sign(u1 * v2 - u2 * v1)
        along_u, along_v = (
            sum_at_vertices(self.faces, handed * (a * sides[:, 0] + b * sides[:, 1]), len(vertices))
            for a, b in ((v2, -v1), (-u2, u1))
        )
        tangents = along_u - normals * np.vecdot(along_u, normals)[:, None]
        # A face without area in the atlas gives no direction; any that is square to the normal will do.
        spare = np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)])
        tangents = unit(np.where(np.linalg.norm(tangents, axis=1, keepdims=True) > 1e-15, tangents, spare))
        return np.c_[tangents, np.where(np.vecdot(np.cross(normals, tangents), along_v) < 0, -1, 1)]

    def paint(
        self, places: Int[np.ndarray, "texels 2"], values: UInt8[np.ndarray, "texels channels"]
    ) -> UInt8[np.ndarray, "size size channels"]:
        """An image whose texels outside the charts repeat the nearest inside, so that filtering shows no seam."""
        source = np.full((self.size, self.size), -1, np.int32)
        source[tuple(places.T)] = np.arange(len(places))
        return values[source[tuple(distance_transform_edt(source < 0, return_distances=False, return_indices=True))]]


def _parts(centres: Points, rows: Int[np.ndarray, " faces"]) -> list[Int[np.ndarray, " part"]]:
    if len(rows) <= _FACES_A_PART:
        return [rows]
    order = np.argsort(centres[rows, np.ptp(centres[rows], axis=0).argmax()])
    return [part for half in np.array_split(rows[order], 2) for part in _parts(centres, half)]
