"""A z-buffer rasteriser. Its loops are kept small, because the first demo waits for them to compile."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numba import njit

from recon.geometry.cameras import Cameras
from recon.geometry.vectors import Points
from recon.scenes.grain import TILE, noise_tile


class Raster(NamedTuple):
    """What each pixel's centre meets."""

    face: Int[np.ndarray, "height width"]  # -1 for nothing
    hit: Float[np.ndarray, "height width 3"]  # 1 / depth, and the weights of the face's second and third corner


def _project(camera: Cameras, points: Points) -> Float[np.ndarray, "3 points"]:
    """x, y and 1 / depth. Single precision, which makes a scene's hundred projections several times quicker."""
    matrix = camera.projections[0].astype(np.float32)
    screen = matrix[:, :3] @ points.T + matrix[:, 3:]
    screen[2] = 1 / np.maximum(screen[2], 1e-6)
    screen[:2] *= screen[2]
    return screen


def rasterise(camera: Cameras, vertices: Points, faces: Int[np.ndarray, "faces 3"]) -> Raster:
    """The nearest front face at each pixel of one camera. Faces that come within a unit of its plane are left out."""
    width, height = camera.sizes[0]
    raster = Raster(np.full((height, width), -1, np.int32), np.zeros((height, width, 3), np.float32))
    _draw(_project(camera, vertices), faces, *raster)
    return raster


def unoccluded(camera: Cameras, raster: Raster, points: Points, normals: Points) -> Bool[np.ndarray, " points"]:
    """Whether nothing in the raster hides each point of a surface. Nothing hides a point outside the picture."""
    # Lifted by a pixel and a half, a point clears the steps of its own surface's depths.
    lift = 1.5 * np.linalg.norm(points[0] - camera.centres[0]) / camera.intrinsics[0, 0, 0]
    x, y, nearness = _project(camera, points + np.float32(lift) * normals)
    height, width = raster.face.shape
    column, row = np.clip(x + 1.5, 0, width + 1).astype(np.int32), np.clip(y + 1.5, 0, height + 1).astype(np.int32)
    return nearness >= np.pad(raster.hit[..., 0], 1).take(row * (width + 2) + column)


def shade(
    raster: Raster, faces: Int[np.ndarray, "faces 3"], attributes: Float[np.ndarray, "points 10"]
) -> Float[np.ndarray, "half_height half_width 3"]:
    """The mean colour of each 2 x 2 block: diffuse times the grain, plus specular.

    A vertex's attributes are its diffuse colour, its specular colour and `Surface.grain`.
    """
    height, width = raster.face.shape
    image = np.zeros((height // 2, width // 2, 3), np.float32)
    _shade(*raster, faces, attributes, noise_tile(), np.empty(10, np.float32), image)
    return image


@njit(cache=True, nogil=True, error_model="numpy")
def _draw(screen: np.ndarray, faces: np.ndarray, nearest: np.ndarray, hit: np.ndarray) -> None:
    height, width = nearest.shape
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay = np.float64(screen[0, a]), np.float64(screen[1, a])
        bx, by, cx, cy = screen[0, b] - ax, screen[1, b] - ay, screen[0, c] - ax, screen[1, c] - ay
        area = bx * cy - by * cx
        if area >= 0 or screen[2, a] > 1 or screen[2, b] > 1 or screen[2, c] > 1:
            continue
        left, right = math.ceil(ax + min(0.0, min(bx, cx))), math.floor(ax + max(0.0, max(bx, cx)))
        top, bottom = math.ceil(ay + min(0.0, min(by, cy))), math.floor(ay + max(0.0, max(by, cy)))
        scale = 1 / area
        for y in range(max(top, 0), min(bottom + 1, height)):
            for x in range(max(left, 0), min(right + 1, width)):
                u, v = ((x - ax) * cy - (y - ay) * cx) * scale, ((y - ay) * bx - (x - ax) * by) * scale
                if u < -1e-9 or v < -1e-9 or u + v > 1 + 1e-9:
                    continue
                nearness = (1 - u - v) * screen[2, a] + u * screen[2, b] + v * screen[2, c]
                if nearness > hit[y, x, 0]:
                    nearest[y, x] = face
                    hit[y, x, 0] = nearness
                    hit[y, x, 1] = u * screen[2, b] / nearness
                    hit[y, x, 2] = v * screen[2, c] / nearness


@njit(cache=True, nogil=True, error_model="numpy")
def _shade(
    nearest: np.ndarray,
    hit: np.ndarray,
    faces: np.ndarray,
    attributes: np.ndarray,
    tile: np.ndarray,
    blend: np.ndarray,
    image: np.ndarray,
) -> None:
    wrap = TILE - 1
    for y in range(nearest.shape[0]):
        for x in range(nearest.shape[1]):
            face = nearest[y, x]
            if face < 0:
                continue
            a, b, c, u, v = faces[face, 0], faces[face, 1], faces[face, 2], hit[y, x, 1], hit[y, x, 2]
            for n in range(10):
                first = attributes[a, n]
                blend[n] = first + u * (attributes[b, n] - first) + v * (attributes[c, n] - first)
            i, j, k = math.floor(blend[6]), math.floor(blend[7]), math.floor(blend[8])
            p, q, r = blend[6] - i, blend[7] - j, blend[8] - k
            noise = 0.0
            for edge in range(4):
                di, dj = edge & 1, edge >> 1
                low = tile[(i + di) & wrap, (j + dj) & wrap, k & wrap]
                high = tile[(i + di) & wrap, (j + dj) & wrap, (k + 1) & wrap]
                noise += (p if di else 1 - p) * (q if dj else 1 - q) * (low + r * (high - low))
            grain = (1 + noise * blend[9] / 2) ** 2
            for n in range(3):
                image[y >> 1, x >> 1, n] += (blend[n] * grain + blend[3 + n]) / 4
