"""STL and 3MF."""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from jaxtyping import UInt8

from recon.files import write_bytes
from recon.geometry.vectors import Points, unit
from recon.mesh.march import Faces
from recon.mesh.triangles import area_vectors

# 64 levels a channel are more than a printer shows, and keep the palette small.
_COLOUR_STEP = 4


def write_stl(vertices: Points, faces: Faces, path: Path) -> None:
    # Checkers compare each normal with the one that they get from the stored corners.
    stored = vertices.astype(np.float32).astype(float)
    mesh = trimesh.Trimesh(stored, faces, face_normals=unit(area_vectors(stored, faces)), process=False)
    write_bytes(path, trimesh.exchange.stl.export_stl(mesh))


def write_3mf(vertices: Points, faces: Faces, colours: UInt8[np.ndarray, "vertices 3"], path: Path) -> None:
    import lib3mf  # has no build for Linux on ARM, where STL still works

    wrapper = lib3mf.get_wrapper()

    def structures(kind: Any, rows: np.ndarray, dtype: type) -> list:
        return (kind * len(rows)).from_buffer(np.ascontiguousarray(rows, dtype))

    model = wrapper.CreateModel()
    model.SetUnit(lib3mf.ModelUnit.MilliMeter)
    solid = model.AddMeshObject()
    solid.SetName(path.stem)
    solid.SetGeometry(structures(lib3mf.Position, vertices, np.float32), structures(lib3mf.Triangle, faces, np.uint32))

    rgba = np.c_[colours // _COLOUR_STEP * _COLOUR_STEP + _COLOUR_STEP // 2, np.full(len(colours), 255, np.uint8)]
    palette, shades = np.unique(np.ascontiguousarray(rgba).view(np.uint32).ravel(), return_inverse=True)
    group = model.AddColorGroup()
    ids = np.array([group.AddColor(colour) for colour in structures(lib3mf.Color, palette, np.uint32)])
    properties = np.c_[np.full(len(faces), group.GetUniqueResourceID()), ids[shades][faces]]
    solid.SetObjectLevelProperty(group.GetUniqueResourceID(), int(ids[0]))
    solid.SetAllTriangleProperties(structures(lib3mf.TriangleProperties, properties, np.uint32))

    model.AddBuildItem(solid, wrapper.GetIdentityTransform())
    # lib3mf aborts the process when a write of its own fails.
    write_bytes(path, bytes(model.QueryWriter("3mf").WriteToBuffer()))
