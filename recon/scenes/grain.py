"""A solid texture: one tile of noise with detail at every scale."""

from functools import cache

import numpy as np
from jaxtyping import Float
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from recon.geometry.vectors import Points
from recon.scenes.scene import Values, Vector

TILE = 64  # a power of two, so that an index wraps with a bit mask
# Tilted against the axes, the tile does not repeat along a table or a wall.
_TILT = Rotation.from_rotvec([0.61, 0.37, 0.83]).as_matrix()


@cache
def noise_tile() -> Float[np.ndarray, "tile tile tile"]:
    """Periodic noise with mean 0 and standard deviation 1."""
    white = np.random.default_rng(0).standard_normal((TILE,) * 3)
    frequency = np.linalg.norm(np.meshgrid(*[np.fft.fftfreq(TILE)] * 3), axis=0)
    tile = np.fft.ifftn(np.fft.fftn(white) * frequency / (frequency + 0.02) ** 2.2).real
    return (tile / tile.std()).astype(np.float32)


def tile_coordinates(points: Points, cell_mm: float | Vector) -> Points:
    return (points / np.asarray(cell_mm)) @ _TILT


def noise_at(points: Points, cell_mm: float | Vector) -> Values:
    return map_coordinates(noise_tile(), tile_coordinates(points, cell_mm).T, order=1, mode="grid-wrap")
