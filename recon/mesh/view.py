"""A window with the mesh and the cameras."""

import os
import sys

import numpy as np
import trimesh
from jaxtyping import Float, Int

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.geometry.cameras import Cameras
from recon.geometry.vectors import unit
from recon.mesh.optional import import_open3d
from recon.mesh.ply import vertex_colours

_FRUSTUM_DEPTH = 0.15
_FRUSTUM_LINES = np.array([[0, 1], [0, 2], [0, 3], [0, 4], [1, 2], [2, 3], [3, 4], [4, 1]])
_NO_WINDOW = "Run this on a desktop, or copy mesh.ply to one and open it in any mesh viewer."


def view(mesh: trimesh.Trimesh, capture: Capture, title: str = "recon") -> None:
    """Shows a mesh that is in the capture's world frame, until the window is closed."""
    if sys.platform not in ("win32", "darwin") and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError(f"There is no display to open a window on. {_NO_WINDOW}")
    open3d = import_open3d("The viewer")
    vectors = open3d.utility
    # The unit sphere's frame, because the window's float32 would crumple a mesh that is far from the origin.
    vertices = trimesh.transform_points(mesh.vertices, np.linalg.inv(capture.to_world))
    surface = open3d.geometry.TriangleMesh(
        vectors.Vector3dVector(vertices), vectors.Vector3iVector(np.array(mesh.faces, np.int32))
    )
    surface.compute_vertex_normals()
    if (colours := vertex_colours(mesh)) is not None:
        surface.vertex_colors = vectors.Vector3dVector(colours / 255)
    points, lines = frustums(capture.cameras)
    cameras = open3d.geometry.LineSet(vectors.Vector3dVector(points), vectors.Vector2iVector(lines.astype(np.int32)))
    cameras.paint_uniform_color([0.85, 0.35, 0.1])

    window = open3d.visualization.Visualizer()
    if not window.create_window(title, 1280, 960):
        raise InputError(f"No OpenGL window could be opened. {_NO_WINDOW}")
    window.add_geometry(surface)
    window.add_geometry(cameras)
    control = window.get_view_control()
    control.set_lookat(np.zeros(3))
    control.set_front(unit(capture.cameras.centres[0]))
    control.set_up(-capture.cameras.rotations[0, 1] if capture.up is None else capture.up)
    window.run()
    window.destroy_window()


def frustums(cameras: Cameras) -> tuple[Float[np.ndarray, "points 3"], Int[np.ndarray, "lines 2"]]:
    """Five points and eight lines a camera: its centre and the corners of its picture."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * cameras.sizes[:, None] - 0.5
    rays = np.pad(corners, ((0, 0), (0, 0), (0, 1)), constant_values=1) @ np.linalg.inv(cameras.intrinsics).mT
    offsets = np.pad(_FRUSTUM_DEPTH * rays @ cameras.rotations, ((0, 0), (1, 0), (0, 0)))
    lines = _FRUSTUM_LINES + 5 * np.arange(len(cameras))[:, None, None]
    return (cameras.centres[:, None] + offsets).reshape(-1, 3), lines.reshape(-1, 2)
