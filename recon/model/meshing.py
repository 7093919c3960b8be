"""A model's zero level set as a closed, coloured mesh in the capture's world frame."""

from dataclasses import dataclass

import numpy as np
import torch
import trimesh
from jaxtyping import Float, UInt8
from torch.nn.functional import normalize

from recon.encoding.encoder import attending_once
from recon.errors import ReconstructionError, require_ranges
from recon.fields.colour import RaySurface
from recon.kernels.gpu.memory import in_chunks
from recon.mesh.clean import remove_floaters
from recon.mesh.extract import MAX_RESOLUTION, extract_surface
from recon.model.model import Model
from recon.model.pictures import to_bytes

_CHUNK = 8192
_CELL_PIXELS = 1.0  # finer cells than this many pixel widths would add faces but no detail


@dataclass(frozen=True)
class MeshSettings:
    resolution: int | None = None  # cells along the longest side of the object's box; null follows the photos
    most_resolution: int = 512  # the highest that null chooses
    threshold: float = 0.0  # as in NeuS, the level of -S in the unit sphere's frame: above 0 shrinks the mesh

    def __post_init__(self) -> None:
        sizes = (16, MAX_RESOLUTION)
        require_ranges(self, "mesh", resolution=sizes, most_resolution=sizes, threshold=(-0.1, 0.1))

    def resolution_for(self, model: Model) -> int:
        pixels = float(model.field.start.extent.max()) / model.rig.footprint
        return self.resolution or min(max(64, round(pixels / _CELL_PIXELS)), self.most_resolution)


def mesh_of(model: Model, settings: MeshSettings = MeshSettings()) -> trimesh.Trimesh:
    with attending_once(model):
        return _mesh_of(model, settings)


def _mesh_of(model: Model, settings: MeshSettings) -> trimesh.Trimesh:
    support = None if model.frame.support is None else model.frame.support.astype(np.float32)

    def distance(points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, " n"]:
        values = model.field.sdf(torch.from_numpy(points).to(model.device)).cpu().numpy() + settings.threshold
        return values if support is None else np.maximum(values, -(points @ support[:3] + support[3]))

    lower, extent = model.field.start.lower.cpu().numpy(), model.field.start.extent.cpu().numpy()
    mesh = extract_surface(distance, lower, lower + extent, settings.resolution_for(model))
    mesh = remove_floaters(mesh, keeps_wires=model.frame.is_shaped)
    if not len(mesh.faces):
        raise ReconstructionError(
            "The trained field has no surface. Likely causes: a high --mcube_threshold, learning rates that are too "
            "high, masks that do not match the photos, or cameras that do not."
        )
    vertices = trimesh.transform_points(mesh.vertices, model.frame.to_world)
    # A mirroring frame would turn the faces inward.
    faces = mesh.faces if np.linalg.det(model.frame.to_world) > 0 else mesh.faces[:, ::-1]
    return trimesh.Trimesh(vertices, faces, vertex_colors=_colours(model, np.asarray(mesh.vertices)), process=False)


@torch.no_grad()
def _colours(model: Model, vertices: Float[np.ndarray, "n 3"]) -> UInt8[np.ndarray, "n 3"]:
    """Each vertex as seen from among the cameras that face it, since the network knows no other directions."""
    cameras = normalize(model.rig().centres)

    def shade(points: Float[torch.Tensor, "n 3"]) -> Float[torch.Tensor, "n 3"]:
        geometry = model.field(points)
        normals = normalize(geometry.gradient)
        directions = -normalize((4 * normals @ cameras.T).softmax(1) @ cameras)
        values = model.colours(model.field.start.to_box(points), normals, directions, geometry.feature)
        surface = RaySurface(points, normals, directions, values)
        return model.colours.shade(surface, torch.ones_like(points), model.occupancy.volume)

    colours = in_chunks(shade, torch.from_numpy(vertices).to(model.device, torch.float32), _CHUNK)
    return to_bytes(colours.cpu().numpy())
