"""Painted triangle meshes, which are all that the renderer draws."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from recon.geometry.vectors import Points
from recon.mesh.extract import extract_surface
from recon.mesh.triangles import vertex_normals
from recon.scenes.grain import tile_coordinates
from recon.scenes.scene import Colours, Scene, Values

Pose = Float[np.ndarray, "4 4"]  # a rigid motion


@dataclass(frozen=True)
class Surface:
    vertices: Points
    faces: Int[np.ndarray, "faces 3"]  # anticlockwise from outside
    normals: Points
    albedo: Colours
    grain: Float[np.ndarray, "points 4"]  # a place in the noise tile, and the noise's strength
    gloss: Values

    def moved(self, pose: Pose) -> "Surface":
        turn, shift = pose[:3, :3].T.astype(np.float32), pose[:3, 3].astype(np.float32)
        return replace(self, vertices=self.vertices @ turn + shift, normals=self.normals @ turn)


def painted(
    vertices: Points, faces: Int[np.ndarray, "faces 3"], albedo: Colours, places: Points, grain: float, gloss: float = 0
) -> Surface:
    return Surface(
        vertices.astype(np.float32),
        np.ascontiguousarray(faces, dtype=np.int32),
        vertex_normals(vertices, faces).astype(np.float32),
        albedo.astype(np.float32),
        np.column_stack([places, np.full(len(places), grain)]).astype(np.float32),
        np.full(len(vertices), gloss, np.float32),
    )


def join(*parts: Surface) -> Surface:
    starts = np.cumsum([0] + [len(part.vertices) for part in parts[:-1]], dtype=np.int32)
    shifted = [replace(part, faces=part.faces + start) for part, start in zip(parts, starts, strict=True)]
    return Surface(**{name: np.concatenate([getattr(part, name) for part in shifted]) for name in vars(parts[0])})


def object_surface(scene: Scene) -> Surface:
    """The scene's object, cut flat at the table. The photos show this very mesh, so it is the exact truth."""
    shape, material = scene.shape, scene.material
    margin = 2.5 * np.subtract(shape.upper, shape.lower).max() / scene.resolution
    mesh = extract_surface(
        lambda points: np.maximum(shape.distance(points), -points[:, 2]),
        np.array(shape.lower) - margin,
        np.array(shape.upper) + margin,
        scene.resolution,
    )
    vertices = mesh.vertices.astype(np.float32)
    places = tile_coordinates(vertices, material.grain_mm)
    return painted(vertices, mesh.faces, shape.paint(vertices), places, material.grain, material.gloss)
