"""The pictures that TensorBoard and the report show."""

import math

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8

from recon.encoding.encoder import Encoder, EncoderSettings
from recon.model.pictures import Comparison, to_bytes

Image = UInt8[np.ndarray, "height width 3"]  # RGB

WORST_ERROR = 64  # grey levels; the brightest colour of the error image
_TILE, _MARGIN = 160, 24  # pixels: a plane, and the labels beside it


def encoded(image: Image, suffix: str) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def error_colours(levels: Float[np.ndarray, "height width"]) -> Image:
    return cv2.cvtColor(cv2.applyColorMap(to_bytes(levels / WORST_ERROR), cv2.COLORMAP_INFERNO), cv2.COLOR_BGR2RGB)


def panels(view: Comparison) -> dict[str, Image]:
    error = np.abs(view.photo.astype(np.float32) - view.render).mean(2) * (view.mask > 127)
    return {"photo": view.photo, "render": view.render, "normals": view.normals, "error": error_colours(error)}


@torch.no_grad()
def bands(encoder: Encoder, settings: EncoderSettings) -> Image | None:
    """Draws a column for each band and a row for each plane, with the first three channels as colours.

    A 3D grid shows its middle slice. None where the encoder has only hashed tables, or no tables.
    """
    columns, names = [], []
    for band, (values, table) in enumerate(zip(encoder.tables(), encoder.plan.tables, strict=True)):
        if table.hashed:
            continue
        # PEPS's points may each have a copy of the planes; the first is the one that the point itself reads.
        axes = {term.axes: term.part for term in reversed(encoder.plan.terms) if term.reads and term.table == band}
        names = ["xyz"[first] + "xyz"[second] for first, second, _ in sorted(axes, key=axes.__getitem__)]
        (width, height), parts = table.resolution[:2], len(names)
        slices = values[:parts, : math.prod(table.resolution)].view(parts, -1, height, width, table.channels)
        planes = slices[:, slices.shape[1] // 2][..., [at % table.channels for at in range(3)]].float().cpu().numpy()
        shades = to_bytes(0.5 + planes / (6 * planes.std() + 1e-12))
        how = cv2.INTER_AREA if width > _TILE else cv2.INTER_NEAREST
        tiles = [cv2.resize(plane, (_TILE, _TILE), interpolation=how) for plane in shades]
        filtering = f"attention, window {window}" if (window := settings.window(band)) else "no attention"
        texts = f"band {band}: {'x'.join(map(str, table.resolution))}", filtering
        heading = [_label(text, _TILE, _MARGIN) for text in texts]
        columns.append(np.pad(np.vstack([*heading, *tiles]), ((0, 0), (0, 2), (0, 0)), constant_values=255))
    if not columns:
        return None
    side = np.vstack([_label("", _MARGIN, 2 * _MARGIN), *(_label(name, _MARGIN, _TILE) for name in names)])
    return np.hstack([side, *columns])


def _label(text: str, width: int, height: int) -> Image:
    """Writes black on white, in the middle, as large as fits."""
    image, font = np.full((height, width, 3), 255, np.uint8), cv2.FONT_HERSHEY_SIMPLEX
    scale = min(0.55, (width - 6) / max(cv2.getTextSize(text, font, 1, 1)[0][0], 1))
    (across, up), _ = cv2.getTextSize(text, font, scale, 1)
    cv2.putText(image, text, ((width - across) // 2, (height + up) // 2), font, scale, (0, 0, 0), 1, cv2.LINE_AA)
    return image
