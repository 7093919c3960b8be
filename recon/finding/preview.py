"""One picture of what is taken for the object, which shows a bad capture long before the mesh does."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw

from recon.capture.capture import Capture
from recon.capture.photos import in_parallel
from recon.files import atomic_path
from recon.finding.shots import Region
from recon.geometry.planes import plane_axes

_MOST_TILES, _COLUMNS, _SIDE, _CAPTION = 24, 6, 300, 20
_OUTLINE, _BOUNDS = (255, 90, 0), (40, 200, 80)


class Tile(NamedTuple):
    name: str
    picture: UInt8[np.ndarray, "height width 3"]
    outlined: Region | None
    bounded: Region | None = None


def write_preview(path: Path, tiles: Sequence[Tile]) -> None:
    """Side by side, each with its name."""
    pictures = in_parallel(_drawn, tiles)
    width, height = np.max([picture.size for picture in pictures], axis=0) + np.array([4, _CAPTION])
    page = Image.new("RGB", (width * min(len(tiles), _COLUMNS), height * -(-len(tiles) // _COLUMNS)), "white")
    for index, (tile, picture) in enumerate(zip(tiles, pictures, strict=True)):
        left, top = index % _COLUMNS * width, index // _COLUMNS * height
        page.paste(picture, (left, top))
        name = tile.name.encode(errors="replace").decode()
        ImageDraw.Draw(page).text((left + 2, top + picture.height + 1), name[-32:], "black", font_size=14)
    with atomic_path(path) as temporary:
        page.save(temporary, quality=85)


def tiles_of(capture: Capture) -> list[Tile]:
    """Of photos that are spread over the capture."""

    def tile(view: int) -> Tile:
        camera = capture.cameras.select([view])
        (width, height), distance = camera.sizes[0], np.linalg.norm(camera.centres)
        mask = None if capture.masks is None else capture.masks[view, :height, :width] > 127
        # The circle along which the lines of sight touch the bounds.
        turns, outward = np.linspace(0, 2 * np.pi, 90), camera.centres[0] / distance
        circle = np.column_stack([np.cos(turns), np.sin(turns)]) @ plane_axes(outward)
        (pixels,), (depths,) = camera.project(outward / distance + circle * max(1 - distance**-2, 0) ** 0.5)
        bounded = None
        if distance > 1 and (depths > 0).all():
            corners = pixels.clip(-1e5, 1e5).astype(np.int32)
            bounded = cv2.fillPoly(np.zeros((height, width), np.uint8), [corners], 1) > 0
        return Tile(capture.names[view], capture.images[view, :height, :width], mask, bounded)

    return in_parallel(tile, capture.cameras.spread_views(_MOST_TILES))


def _drawn(tile: Tile) -> Image.Image:
    height, width = tile.picture.shape[:2]
    size = tuple(max(1, round(length * _SIDE / max(width, height))) for length in (width, height))
    picture = cv2.resize(tile.picture, size, interpolation=cv2.INTER_AREA)
    for region, colour in ((tile.bounded, _BOUNDS), (tile.outlined, _OUTLINE)):
        if region is not None:
            small = cv2.resize(region.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
            picture[cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0] = colour
    return Image.fromarray(picture)
