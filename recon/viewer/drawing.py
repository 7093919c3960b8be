"""Meshes and lines in the scene."""

import numpy as np
import trimesh
import viser
from jaxtyping import Float, UInt8
from trimesh.exchange.gltf import export_glb

from recon.mesh.triangles import Shell

Segments = Float[np.ndarray, "segments 2 3"]

BLUE, GREY, ORANGE, RED = (30, 120, 230), (125, 125, 125), (235, 130, 30), (225, 45, 45)

# glTF's vertex colours are linear, and the page lights them.
_LINEAR = np.rint(255 * (np.arange(256) / 255) ** 2.2).astype(np.uint8)


def coloured_glb(shell: Shell, colours: UInt8[np.ndarray, "vertices 3"]) -> bytes:
    """viser's own meshes have one colour."""

    def make_matt(tree: dict) -> None:
        tree["materials"] = [{"pbrMetallicRoughness": {"metallicFactor": 0.0, "roughnessFactor": 0.8}}]
        tree["meshes"][0]["primitives"][0]["material"] = 0

    mesh = trimesh.Trimesh(*shell, vertex_colors=_LINEAR[colours], process=False)
    return export_glb(trimesh.Scene(mesh), include_normals=False, tree_postprocessor=make_matt)


def add_lines(
    scene: viser.SceneApi, name: str, segments: Segments, colour: tuple[int, int, int]
) -> viser.LineSegmentsHandle:
    return scene.add_line_segments(name, segments, colour, thickness=2, thickness_units="screen")


def box_edges(ends: Float[np.ndarray, "2 3"]) -> Segments:
    corners = np.stack(np.meshgrid(*ends.T, indexing="ij"), axis=-1)
    return np.concatenate([np.moveaxis(corners, axis, 2).reshape(4, 2, 3) for axis in range(3)])


def great_circles() -> Segments:
    """Three, on the unit sphere."""
    angles = np.linspace(0, 2 * np.pi, 65)
    circle = np.c_[np.cos(angles), np.sin(angles), 0 * angles]
    return np.concatenate([np.roll(np.stack([circle[:-1], circle[1:]], 1), shift, axis=2) for shift in range(3)])
