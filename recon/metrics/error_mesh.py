"""A mesh coloured by its error."""

from pathlib import Path

import cv2
import numpy as np
import trimesh
from jaxtyping import Float

from recon.mesh.ply import write_ply
from recon.metrics.geometry import Geometry

_NOT_SCORED = (150, 150, 150)


def write_error_mesh(mesh: Geometry, errors: Float[np.ndarray, " vertices"], worst: float, path: Path) -> None:
    """Blue at no error, through green, to red at `worst` or more; grey where the error is NaN."""
    # Turbo's two ends are nearly black.
    levels = np.interp(np.nan_to_num(errors), [0, worst], [20, 235]).astype(np.uint8)
    colours = cv2.applyColorMap(levels[:, None], cv2.COLORMAP_TURBO)[:, 0, ::-1].copy()
    colours[np.isnan(errors)] = _NOT_SCORED
    write_ply(trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=colours, process=False), path)
