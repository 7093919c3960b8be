"""The pictures that TensorBoard and the report show."""

import math

import cv2
import numpy as np
import torch
from jaxtyping import UInt8

from recon.encoding.encoder import Encoder
from recon.model.pictures import Comparison, to_bytes

Image = UInt8[np.ndarray, "height width 3"]  # RGB

_WORST_ERROR = 64  # grey levels; the brightest colour of the error image
_TILE = 128


def encoded(image: Image, suffix: str) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def panels(view: Comparison) -> dict[str, Image]:
    error = np.abs(view.photo.astype(np.float32) - view.render).mean(2) * (view.mask > 127)
    heat = cv2.cvtColor(cv2.applyColorMap(to_bytes(error / _WORST_ERROR), cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)
    return {"photo": view.photo, "render": view.render, "normals": view.normals, "error": heat}


@torch.no_grad()
def bands(encoder: Encoder) -> Image | None:
    """A column a band, coarse to fine, and a row a plane, with the first three channels as colours.

    A 3D grid shows its middle slice. None where the encoder has only hashed tables, or no tables.
    """
    columns = []
    for band, table in zip(encoder.tables(), encoder.plan.tables, strict=True):
        if table.hashed:
            continue
        width, height = table.resolution[:2]
        slices = band[:, : math.prod(table.resolution)].view(table.parts, -1, height, width, table.channels)
        planes = slices[:, slices.shape[1] // 2][..., [at % table.channels for at in range(3)]].float().cpu().numpy()
        shades = to_bytes(0.5 + planes / (6 * planes.std() + 1e-12))
        how = cv2.INTER_AREA if width > _TILE else cv2.INTER_NEAREST
        columns.append(np.vstack([cv2.resize(plane, (_TILE, _TILE), interpolation=how) for plane in shades]))
    return np.hstack(columns) if columns else None
