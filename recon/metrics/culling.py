"""What papers remove from a mesh before the DTU protocol scores it."""

from dataclasses import replace

import cv2
import numpy as np
from jaxtyping import UInt8

from recon.geometry.cameras import Cameras
from recon.mesh.clean import label_pieces
from recon.mesh.triangles import area_vectors
from recon.metrics.geometry import Geometry
from recon.metrics.queries import pixels_in_view


def cull_by_masks(
    mesh: Geometry, cameras: Cameras, masks: UInt8[np.ndarray, "views height width"], dilation: int
) -> Geometry:
    """Without the faces that have a vertex inside some photo and more than `dilation` pixels from its mask."""
    keep = np.ones(len(mesh.vertices), bool)
    for view, mask in enumerate(masks):
        from_mask = cv2.distanceTransform((mask < 128).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        pixels, inside = pixels_in_view(cameras, view, mesh.vertices)
        keep[inside] &= from_mask[pixels[:, 1], pixels[:, 0]] <= dilation
    return replace(mesh, faces=mesh.faces[keep[mesh.faces].all(1)])


def largest_piece(mesh: Geometry) -> Geometry:
    """The connected piece with the most area."""
    count, labels = label_pieces(mesh.faces, len(mesh.vertices))
    pieces = labels[mesh.faces[:, 0]]
    areas = np.bincount(pieces, np.linalg.norm(area_vectors(mesh.vertices, mesh.faces), axis=1), count)
    return replace(mesh, faces=mesh.faces[pieces == areas.argmax()])
