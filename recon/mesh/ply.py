"""Binary PLY with vertex colours. trimesh's writer would round every position to float32."""

from pathlib import Path

import numpy as np
import trimesh
from jaxtyping import UInt8

from recon.files import atomic_path

# Within this many of its own sizes from the origin, float32 holds a mesh to a millionth of its size.
_FLOAT_RANGE = 16


def vertex_colours(mesh: trimesh.Trimesh) -> UInt8[np.ndarray, "vertices 3"] | None:
    visual = mesh.visual
    if isinstance(visual, trimesh.visual.ColorVisuals) and visual.kind == "vertex":
        return np.asarray(visual.vertex_colors)[:, :3]
    return None


def write_ply(mesh: trimesh.Trimesh, path: Path, as_points: bool = False) -> None:
    """Writes positions as floats, or as doubles where the mesh is far from the origin.

    With `as_points`, the vertices get their normals, and the faces are left out.
    """
    vertices, colours = np.asarray(mesh.vertices), vertex_colours(mesh)
    is_far = len(vertices) > 0 and np.abs(vertices).max() > _FLOAT_RANGE * max(np.ptp(axis) for axis in vertices.T)
    name, code = ("double", "<f8") if is_far else ("float", "<f4")
    channels = () if colours is None else ("red", "green", "blue")
    normals = ("nx", "ny", "nz") if as_points else ()
    layout = [("position", code, 3), ("normal", "<f4", (len(normals),)), ("colour", "u1", (len(channels),))]
    vertex_rows = np.empty(len(vertices), layout)
    vertex_rows["position"] = vertices
    if as_points:
        vertex_rows["normal"] = mesh.vertex_normals
    if colours is not None:
        vertex_rows["colour"] = colours
    faces = mesh.faces[:0] if as_points else mesh.faces
    face_rows = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    face_rows["count"], face_rows["corners"] = 3, faces
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(vertex_rows)}",
        *(f"property {name} {axis}" for axis in "xyz"),
        *(f"property float {axis}" for axis in normals),
        *(f"property uchar {channel}" for channel in channels),
        *(() if as_points else (f"element face {len(faces)}", "property list uchar int vertex_indices")),
        "end_header\n",
    ]
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.write("\n".join(header).encode("ascii"))
        vertex_rows.tofile(file)
        face_rows.tofile(file)
