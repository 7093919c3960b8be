"""Meshes and clouds to be compared: reading them, and spreading samples over them."""

import io
import re
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

import numpy as np
import trimesh
from jaxtyping import Bool, Float, Int

from recon.errors import InputError
from recon.geometry.vectors import Points, unit
from recon.mesh.triangles import area_vectors, bounds


@dataclass(frozen=True)
class Geometry:
    """A triangle mesh or, without faces, a cloud."""

    vertices: Points
    faces: Int[np.ndarray, "faces 3"]
    seen: Bool[np.ndarray, " faces"] | None = None  # a truth.npz's faces that the cameras saw

    @property
    def is_cloud(self) -> bool:
        return not len(self.faces)

    @property
    def size(self) -> float:
        """The diagonal of its box."""
        return float(np.linalg.norm(np.subtract(*bounds(self.vertices))))

    def transformed(self, matrix: Float[np.ndarray, "4 4"]) -> "Geometry":
        return replace(self, vertices=trimesh.transform_points(self.vertices, matrix))


@dataclass(frozen=True)
class OrientedPoints:
    points: Points
    normals: Points  # zero for a cloud

    def select(self, keep: Bool[np.ndarray, " points"]) -> "OrientedPoints":
        return OrientedPoints(self.points[keep], self.normals[keep])


def read_geometry(path: Path) -> Geometry:
    """A truth.npz, or a mesh or a cloud in any format that trimesh reads."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the path of a mesh, a cloud or a truth.npz.")
    try:
        geometry = {".npz": _read_truth, ".xyz": _read_columns}.get(path.suffix.lower(), _read_model)(path)
    except Exception as error:  # the parsers have no error type in common
        raise InputError(
            f"{path} cannot be read ({type(error).__name__}: {error}). "
            "Give a PLY, OBJ, STL, OFF, GLB or XYZ file, or an .npz with vertices, faces and seen."
        ) from error
    vertices, faces, seen = geometry.vertices, geometry.faces, geometry.seen
    if vertices.shape[1:] != (3,) or not len(vertices) or not np.isfinite(vertices).all():
        raise InputError(f"{path} has no 3D points, or some that are not finite. Export it again.")
    if faces.shape[1:] != (3,) or ((faces < 0) | (faces >= len(vertices))).any():
        raise InputError(f"{path} has faces that are not triangles of its vertices. Export it again.")
    if seen is not None and (seen.shape != (len(faces),) or not seen.any()):
        raise InputError(f"In {path}, `seen` must hold one flag for each face, some of them true. Write it again.")
    return geometry


def _read_truth(path: Path) -> Geometry:
    with np.load(path) as stored:
        return Geometry(stored["vertices"].astype(float), stored["faces"].astype(int), stored["seen"].astype(bool))


def _read_text(path: Path) -> str:
    """Without what trimesh's parsers trip over: a byte order mark, tabs, and comments that are not UTF-8."""
    return path.read_text("utf-8-sig", errors="replace").replace("\t", " ")


def _read_columns(path: Path) -> Geometry:
    """The first three numbers of each row, after any headings or count."""
    filled = filter(str.strip, _read_text(path).splitlines())
    rows = list(dropwhile(lambda row: not re.match(r" *[-+.\d][^ ,;]*[ ,;]+[^ ,;]", row), filled))
    if not rows:
        raise ValueError("no row has three numbers")
    delimiter = next((mark for mark in ";," if mark in rows[0]), None)
    return Geometry(np.loadtxt(rows, delimiter=delimiter, usecols=(0, 1, 2), ndmin=2), np.empty((0, 3), int))


def _read_model(path: Path) -> Geometry:
    source, kind = (io.StringIO(_read_text(path)), "obj") if path.suffix.lower() == ".obj" else (path, None)
    parts = trimesh.load_scene(source, kind, process=False, skip_materials=True).dump()
    meshes = [part for part in parts if isinstance(part, trimesh.Trimesh) and len(part.faces)]
    if meshes:
        vertices, faces = trimesh.util.append_faces([part.vertices for part in meshes], [part.faces for part in meshes])
        return Geometry(np.asarray(vertices, float), np.asarray(faces, int))
    clouds = [part.vertices for part in parts if isinstance(part, trimesh.Trimesh | trimesh.PointCloud)]
    return Geometry(np.concatenate([np.empty((0, 3)), *clouds]), np.empty((0, 3), int))


def sample(geometry: Geometry, count: int) -> OrientedPoints:
    """`count` points spread evenly over the seen faces, or at most so many of a cloud's own. Always the same ones."""
    random = np.random.default_rng(0)
    if geometry.is_cloud:
        points = geometry.vertices[np.sort(random.permutation(len(geometry.vertices))[:count])]
        return OrientedPoints(points, np.zeros_like(points))
    faces = geometry.faces if geometry.seen is None else geometry.faces[geometry.seen]
    areas = area_vectors(geometry.vertices, faces)
    running = np.cumsum(np.linalg.norm(areas, axis=1))
    # One sample in each equal share of the area: less scatter in the means than independent draws give.
    chosen = np.searchsorted(running, (np.arange(count) + random.random(count)) * (running[-1] / count))
    chosen = np.minimum(chosen, len(faces) - 1)
    weights = np.diff(np.sort(random.random((count, 2))), prepend=0, append=1)
    return OrientedPoints(np.einsum("nk,nkc->nc", weights, geometry.vertices[faces[chosen]]), unit(areas[chosen]))
