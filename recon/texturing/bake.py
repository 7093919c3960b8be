"""A colour texture from the photos, and a normal map from the full solid, for its simplified copy."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int, UInt8
from trimesh import transform_points

from recon.capture.capture import Capture
from recon.capture.photos import in_parts
from recon.geometry.vectors import Points, unit
from recon.mesh.march import Faces
from recon.mesh.triangles import interpolate, vertex_normals
from recon.printing.solid import Solid
from recon.texturing.atlas import Atlas
from recon.texturing.photo_blend import PhotoBlend
from recon.texturing.rays import RayCaster


@dataclass(frozen=True)
class TexturedMesh:
    vertices: Points
    faces: Faces
    normals: Points
    tangents: Float[np.ndarray, "points 4"]
    uvs: Float[np.ndarray, "points 2"]  # right and up
    colour_map: UInt8[np.ndarray, "size size 3"]
    normal_map: UInt8[np.ndarray, "size size 3"]  # in tangent space, green up

    def transformed(self, similarity: Float[np.ndarray, "4 4"]) -> "TexturedMesh":
        turn = similarity[:3, :3].T
        return replace(
            self,
            vertices=transform_points(self.vertices, similarity),
            normals=unit(self.normals @ turn),
            tangents=np.c_[unit(self.tangents[:, :3] @ turn), self.tangents[:, 3]],
        )


class _Detail:
    """The full solid, as the place where each point of the simplified one really lies."""

    def __init__(self, solid: Solid, faces: int) -> None:
        self.caster = RayCaster(solid.vertices, solid.faces)
        self._faces = solid.faces
        self._attributes = np.c_[solid.vertices, vertex_normals(solid.vertices, solid.faces)].astype(np.float32)
        # Simplification strays by a small part of its faces' size.
        self._reach = solid.spacing * (1 + 0.3 * np.sqrt(len(solid.faces) / faces))

    def under(self, points: Points, normals: Points) -> tuple[Points, Points]:
        """The solid's points and normals along the given normals; the given ones where it is not found."""
        found = np.c_[points, normals].astype(np.float32)
        missing = np.arange(len(points))
        # In a crevice the longer ray starts inside the opposite side, so a shorter one follows.
        for reach in (self._reach, self._reach / 4):
            hits = self.caster.first_hits(points[missing] + reach * normals[missing], -normals[missing])
            rows = np.flatnonzero((hits.faces >= 0) & (hits.distances < reach + self._reach))
            values = interpolate(self._attributes, self._faces[hits.faces[rows]], hits.weights[rows])
            agrees = np.vecdot(values[:, 3:], normals[missing[rows]]) > 0
            found[missing[rows[agrees]]] = values[agrees]
            missing = np.delete(missing, rows[agrees])
        return found[:, :3], unit(found[:, 3:])


def bake(vertices: Points, faces: Faces, solid: Solid, capture: Capture, size: int) -> TexturedMesh:
    """`vertices` and `faces` are the simplified solid, in the solid's frame."""
    normals = vertex_normals(vertices, faces)
    detail = _Detail(solid, len(faces))
    lift = solid.spacing / 2
    anchors = detail.under(vertices, normals)[0] + lift * normals
    blend = PhotoBlend(anchors, faces, normals, solid.placement.cameras, capture, detail.caster)

    atlas = Atlas.unfold(vertices, faces, size)
    tangents = atlas.tangents(vertices[atlas.originals], normals[atlas.originals])
    attributes = np.c_[vertices[atlas.originals], normals[atlas.originals], tangents].astype(np.float32)
    places, texel_faces, weights = atlas.texels()
    is_base = (vertices[atlas.originals[atlas.faces], 2] == vertices[:, 2].min()).all(axis=1)

    def baked(
        faces: Int[np.ndarray, " texels"], weights: Float[np.ndarray, "texels 3"]
    ) -> UInt8[np.ndarray, "texels 6"]:
        corners = atlas.faces[faces]
        point, normal, tangent, handed = np.split(interpolate(attributes, corners, weights), [3, 6, 9], axis=1)
        normal, tangent = unit(normal), unit(tangent)
        point, true_normal = detail.under(point, normal)
        colour = blend.colours(point, point + lift * true_normal, atlas.originals[corners], weights, is_base[faces])
        axes = np.stack([tangent, np.cross(normal, tangent) * np.sign(handed), normal], axis=1)
        bend = 128 + 127.49 * unit(np.einsum("pij,pj->pi", axes, true_normal))
        return np.c_[np.clip(colour + 0.5, 0, 255), bend].astype(np.uint8)

    texels = in_parts(baked, texel_faces, weights)
    colour_map, normal_map = np.split(atlas.paint(places, texels), 2, axis=2)
    split = atlas.originals
    return TexturedMesh(vertices[split], atlas.faces, normals[split], tangents, atlas.uvs, colour_map, normal_map)
