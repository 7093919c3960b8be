"""The table, the turntable's plate and the room."""

import numpy as np
from jaxtyping import Int

from recon.geometry.vectors import Points
from recon.scenes.grain import noise_at, tile_coordinates
from recon.scenes.primitives import mix, step
from recon.scenes.scene import Values
from recon.scenes.surface import Surface, painted

_TABLE_MM, _ROOM_MM, _FLOOR_MM = 430, 2200, -720
PLATE_HEIGHT_MM = 8.0


def _revolve(radii: Values, heights: Values, segments: int) -> tuple[Points, Int[np.ndarray, "faces 3"]]:
    """A profile swept round Z. Where it runs outward, the faces look up."""
    angles = np.linspace(0, 2 * np.pi, segments, endpoint=False)
    rings = [np.outer(radii, np.cos(angles)), np.outer(radii, np.sin(angles)), np.outer(heights, np.ones(segments))]
    here = np.arange(len(radii) * segments).reshape(-1, segments)
    beside = np.roll(here, -1, axis=1)
    faces = [
        np.stack(corners, -1) for corners in [(here[:-1], here[1:], beside[1:]), (here[:-1], beside[1:], beside[:-1])]
    ]
    return np.stack(rings, -1).reshape(-1, 3), np.reshape(faces, (-1, 3))


def _slab(radius: float, top: float, thickness: float) -> tuple[Points, Int[np.ndarray, "faces 3"]]:
    # Rings crowd towards the middle, where the shadows fall.
    radii = radius * np.sinh(np.linspace(0, 2, 110)) / np.sinh(2)
    heights = np.append(np.full_like(radii, top), [top - 1, top - thickness])
    return _revolve(np.append(radii, [radius + 1, radius + 1]), heights, 224)


def table(top: float) -> Surface:
    vertices, faces = _slab(_TABLE_MM, top, 25)
    albedo = mix((0.11, 0.055, 0.028), (0.25, 0.14, 0.07), step(noise_at(vertices, (70, 7, 7)), -2.5, 2.5))
    return painted(vertices, faces, albedo, tile_coordinates(vertices, (6, 1.1, 1.1)), 0.2)


def plate(radius: float) -> Surface:
    vertices, faces = _slab(radius, 0, PLATE_HEIGHT_MM)
    return painted(vertices, faces, np.full_like(vertices, 0.2), tile_coordinates(vertices, 1.2), 0.25)


def room() -> Surface:
    """A stone floor and a round, panelled wall."""
    radii = np.append(np.linspace(0, _ROOM_MM, 24), np.full(30, _ROOM_MM))
    heights = np.append(np.full(24, _FLOOR_MM), np.linspace(_FLOOR_MM + 10, 2200, 30))
    vertices, faces = _revolve(radii, heights, 192)
    panels = step(np.cos(16 * np.arctan2(vertices[:, 1], vertices[:, 0])), 0.6, 0.9)
    wall = mix((0.25, 0.25, 0.25), (0.13, 0.14, 0.16), panels)
    albedo = mix((0.10, 0.10, 0.11), wall, step(vertices[:, 2], _FLOOR_MM, _FLOOR_MM + 10))
    return painted(vertices, faces, albedo, tile_coordinates(vertices, 16), 0.16)
