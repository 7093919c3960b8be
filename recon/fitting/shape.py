"""A closed mesh as a signal: its signed distance at the nodes of a lattice over a cube round it."""

import logging
import math
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int, Num
from scipy.sparse import coo_array
from scipy.spatial import KDTree
from torch import Tensor

from recon.errors import InputError, ReconstructionError
from recon.fitting.model import Domain, FittedModel
from recon.fitting.settings import FitSettings
from recon.geometry.vectors import unit
from recon.kernels.mlp import Loss
from recon.mesh.extract import extract_surface
from recon.mesh.ply import write_ply
from recon.mesh.triangles import bounds, covered_grid_points
from recon.metrics.geometry import Geometry, read_geometry
from recon.metrics.queries import MeshQueries

log = logging.getLogger(__name__)

MESH_SUFFIXES = {".obj", ".ply", ".stl", ".off", ".glb", ".gltf"}
_MARGIN = 1.1  # the cube's side over the mesh's longest
_CHUNK = 2**16
_SLACK = 1.5  # cells by which the lattice may misplace the surface
_SECONDS_A_NODE = 1e-6  # to decode


def _closed_mesh(path: Path) -> Geometry:
    mesh = read_geometry(path)
    if mesh.is_cloud:
        raise InputError(f"{path} has points but no faces, so it has no inside. Give a closed mesh.")
    # STL repeats every vertex, and other formats those on a texture's seams.
    used, faces = np.unique(mesh.faces, return_inverse=True)
    vertices, welded = np.unique(mesh.vertices[used], axis=0, return_inverse=True)
    faces = welded.ravel()[faces.reshape(-1, 3)]
    edges = coo_array((np.ones(faces.size, int), (faces.ravel(), np.roll(faces, 1, 1).ravel())), (len(vertices),) * 2)
    if unpaired := (edges - edges.T).count_nonzero() // 2:
        raise InputError(
            f"{path} is not closed: {unpaired:,} of its edges border a hole or a flipped face, so it has no definite "
            "inside. Fill its holes and orient its faces alike."
        )
    return Geometry(vertices, faces)


def occupancy(mesh: Geometry, side: int) -> Bool[np.ndarray, "side side side"]:
    """The integer points that the mesh winds round, so that overlapping parts merge and a mesh may be inside out."""
    windings = np.zeros((side,) * 3, np.int8)
    for faces, columns, areas in covered_grid_points(mesh.vertices[:, :2], mesh.faces, np.array([side, side])):
        heights = np.vecdot(areas, mesh.vertices[mesh.faces[faces], 2]) / areas.sum(1)
        np.add.at(
            windings, (*columns.T, np.ceil(heights).astype(int).clip(0, side - 1)), np.sign(areas[:, 0]).astype(np.int8)
        )
    return np.cumsum(windings, 2, np.int8, windings).astype(bool)


class _Solid:
    """A closed mesh, in a frame where the lattice's nodes are the integer points."""

    def __init__(self, mesh: Geometry, side: int) -> None:
        self.mesh, self.inside = mesh, occupancy(mesh, side)

    @cached_property
    def _queries(self) -> MeshQueries:
        return MeshQueries(self.mesh)

    @cached_property
    def _skin(self) -> KDTree:
        """The middles of the lattice's edges that leave the solid."""
        middles = [np.argwhere(np.diff(self.inside, axis=axis)) + step / 2 for axis, step in enumerate(np.eye(3))]
        return KDTree(np.concatenate(middles), balanced_tree=False, compact_nodes=False)

    def holds(self, points: Num[np.ndarray, "n 3"]) -> Bool[np.ndarray, " n"]:
        return self.inside[tuple(np.rint(points).astype(int).clip(0, len(self.inside) - 1).T)]

    def distances(self, nodes: Int[np.ndarray, "n 3"]) -> Float[np.ndarray, " n"]:
        nearest, inside = self._queries.nearest(nodes.astype(float)), self.holds(nodes)
        distances = nearest.distances
        # A face that is buried in another part is no surface. There the lattice tells how far the real one is.
        buried = inside & self.holds(nearest.points + _SLACK * unit(nearest.points - nodes))
        if buried.any():
            depths = self._skin.query(nodes[buried])[0]
            distances[buried] = np.where(depths > distances[buried] + _SLACK, depths, distances[buried])
        return np.where(inside, -distances, distances)


class MeshDistances:
    loss: Loss = "mape"

    def __init__(
        self, source: Path, settings: FitSettings, seed: int = 0, deadline: float = math.inf, stop: object = False
    ) -> None:
        """Past `deadline`, or once `stop` is true, no more distances are taken."""
        self.settings, side = settings, settings.sdf_resolution
        mesh = _closed_mesh(source)
        low, high = bounds(mesh.vertices)
        size = float((high - low).max() * _MARGIN) or 1.0
        lower = (low + high - size) / 2
        self.domain = Domain((size,) * 3, {"distance": 1}, tuple(lower.tolist()))
        solid = _Solid(Geometry((mesh.vertices - lower) / size * side - 0.5, mesh.faces), side)
        trained, scored = np.random.default_rng(seed).integers(side, size=(2, settings.sdf_samples, 3), dtype=np.int16)
        self._scored, self._truth = self._points(scored), torch.from_numpy(solid.holds(scored))
        if not self._truth.any():
            raise InputError(
                f"{source} encloses no node of a {side}^3 lattice. Thicken it, or raise fit.sdf_resolution."
            )
        log.info("Measuring distances to %s.", source.name)
        rows = []
        for nodes in np.split(trained, range(_CHUNK, len(trained), _CHUNK)):
            # Neighbours search the same part of the mesh's tree.
            nodes = nodes[np.lexsort((nodes // 32).T)]
            distances = solid.distances(nodes) / side
            rows.append(torch.cat([self._points(nodes), torch.from_numpy(distances).float()[:, None]], 1))
            if stop or time.monotonic() > deadline:
                break
        self._samples = torch.cat(rows)
        self.finishing_seconds = _SECONDS_A_NODE * (len(scored) + 40 * settings.mesh_resolution**2)

    def _points(self, nodes: Int[np.ndarray, "n 3"]) -> Float[Tensor, "n 3"]:
        return (torch.from_numpy(nodes) + 0.5) * (2 / self.settings.sdf_resolution) - 1

    def draw(self, count: int, generator: torch.Generator) -> tuple[Float[Tensor, "n 3"], Float[Tensor, "n 1"]]:
        rows = self._samples.index_select(0, torch.randint(len(self._samples), (count,), generator=generator))
        return rows[:, :3], rows[:, 3:]

    def iou(self, model: FittedModel) -> float:
        inside = model(self._scored)[:, 0] < 0
        return int((inside & self._truth).sum()) / int((inside | self._truth).sum())

    def finish(self, model: FittedModel, folder: Path) -> dict[str, Any]:
        lower, size = np.array(self.domain.lower), self.domain.extent[0]
        mesh = extract_surface(
            lambda points: model(torch.from_numpy(points)).numpy()[:, 0],
            [-1] * 3,
            [1] * 3,
            self.settings.mesh_resolution,
        )
        if not len(mesh.faces):
            raise ReconstructionError("The fitted distance is positive everywhere. Train longer, or on finer tables.")
        mesh.vertices = lower + (mesh.vertices + 1) * (size / 2)
        write_ply(mesh, folder / "mesh.ply")
        return {"iou": self.iou(model), "faces": len(mesh.faces)}
