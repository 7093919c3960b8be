"""The space that nearly all outlines agree on, and how it looks from any camera."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage
from skimage.measure import marching_cubes

from recon.capture.develop import Box, filled_box, mapped
from recon.capture.photos import in_parallel, thread_count
from recon.capture.views import View, cameras_of
from recon.finding.shots import Map, Region, Shot, depth_in
from recon.geometry.bounds import Sphere
from recon.geometry.planes import Plane, heights
from recon.geometry.vectors import Vectors

Volume = Float[np.ndarray, "x y z"]


@dataclass(frozen=True)
class Grid:
    corner: Float[np.ndarray, " 3"]
    spacing: float
    shape: tuple[int, ...]

    @classmethod
    def between(cls, low: Float[np.ndarray, " 3"], high: Float[np.ndarray, " 3"], cells: int) -> "Grid":
        """With about `cells` cubed cells."""
        spacing = float(np.cbrt(np.prod(high - low))) / cells
        return cls(low, spacing, tuple(np.ceil((high - low) / spacing).astype(int) + 1))

    @classmethod
    def round(cls, sphere: Sphere, cells: int) -> "Grid":
        return cls.between(sphere.centre - sphere.radius, sphere.centre + sphere.radius, cells)

    def linear(self, row: Float[np.ndarray, " 4"], layers: np.ndarray | slice = slice(None)) -> Volume:
        """row . (x, y, z, 1) at every cell, or in some layers along x."""
        x, y, z = (
            np.arange(n, dtype=np.float32) * np.float32(a * self.spacing) for n, a in zip(self.shape, row, strict=False)
        )
        return (x[layers, None] + y + np.float32(heights(row, self.corner)))[..., None] + z

    def cells(self, places: Vectors) -> tuple[np.ndarray, ...]:
        return tuple(((places - self.corner) / self.spacing).round().astype(int).T)

    def places(self, cells: Float[np.ndarray, "n 3"]) -> Vectors:
        return self.corner + self.spacing * cells


@dataclass(frozen=True)
class Hull:
    surface: Vectors
    spacing: float  # of the points

    def grid(self, cells: int, margin: float = 0.12) -> Grid:
        """With room to grow."""
        low, high = self.surface.min(0), self.surface.max(0)
        room = margin * (high - low).max()
        return Grid.between(low - room, high + room, cells)

    def shadow(self, shot: Shot) -> Region:
        """Where the shot shows it."""
        dots, camera = shot.dots(self.surface).view(np.uint8), shot.camera
        distance = np.quantile(np.linalg.norm(self.surface[::16] - camera.centres, axis=1), 0.2)
        radius = max(1.5, 0.9 * self.spacing * camera.intrinsics[0, 0, 0] / distance)
        near = cv2.distanceTransform(1 - dots, cv2.DIST_L2, 5) <= radius
        return cv2.distanceTransform(near.view(np.uint8), cv2.DIST_L2, 5) > 0.8 * radius

    def box(self, view: View, margin: float) -> Box | None:
        """The part of a photo that shows it, with a margin that is a share of its size."""
        (pixels,), (depths,) = cameras_of([view]).project(self.surface[::4])
        if not (depths > 0).any():
            return None
        box = np.stack([pixels[depths > 0].min(0), pixels[depths > 0].max(0)]).clip(*filled_box(view))
        size = box[1] - box[0]
        return (box + margin * size.max() * np.array([[-1], [1]])).clip(*filled_box(view)) if size.min() >= 8 else None


@dataclass(frozen=True)
class Votes:
    """What the outlines say about each cell."""

    grid: Grid
    depths: Volume  # how far inside the outlines it is, but for the few that hold it least
    sightings: Int[np.ndarray, "x y z"]  # how many photos frame it

    @classmethod
    def of(cls, grid: Grid, shots: list[Shot], outlines: list[Region], forgiven: float) -> "Votes":
        """`forgiven` is the share of the photos framing a cell that may leave it out."""
        maps = in_parallel(depth_in, outlines)
        slabs = np.array_split(np.arange(grid.shape[0]), min(thread_count(), grid.shape[0]))
        parts = in_parallel(lambda slab: _votes(grid, slab, shots, maps, forgiven), slabs)
        return cls(grid, *map(np.concatenate, zip(*parts, strict=True)))

    def solid(self, least_seen: float, table: Plane | None) -> Volume:
        """Positive in the cells above the table that the outlines hold, and that a share of the photos frame."""
        most = 2 * self.grid.spacing
        depths = np.where(self.sightings >= max(3, least_seen * self.sightings.max()), self.depths, -most)
        return (depths if table is None else np.minimum(depths, self.grid.linear(table))).clip(-most, most)


def _votes(
    grid: Grid, slab: Int[np.ndarray, " x"], shots: list[Shot], maps: list[Map], forgiven: float
) -> tuple[Volume, Int[np.ndarray, "x y z"]]:
    """For some of the grid's layers. `maps` hold the depth in each outline."""
    shape = len(slab), *grid.shape[1:]
    depths, sightings = np.full((1 + int(forgiven * len(shots)), *shape), np.inf, np.float32), np.zeros(shape, np.int16)
    for shot, inside in zip(shots, maps, strict=True):
        frame, camera = shot.frame, shot.camera
        x, y, z = (grid.linear(row, slab) for row in camera.projections[0])
        ahead = np.maximum(z, 1e-9)
        x, y = x / ahead, y / ahead
        # A shot is cropped round the object, so what lies beyond it in the photo is as its rim.
        box = mapped(frame.intrinsics @ np.linalg.inv(frame.view.intrinsics), filled_box(frame.view))
        (left, top), (right, bottom) = box.tolist()
        framed = (z > 0) & (x >= left) & (x <= right) & (y >= top) & (y <= bottom)
        x, y = ((axis * framed).reshape(len(slab), -1) for axis in (x, y))
        if shot.ignored is not None:
            framed &= cv2.remap(shot.ignored.view(np.uint8), x, y, cv2.INTER_NEAREST).reshape(shape) == 0
        depth = cv2.remap(inside, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        depth = np.where(framed, depth.reshape(shape) * z / float(camera.intrinsics[0, 0, 0]), np.inf)
        sightings += framed
        for rank in depths:
            depth, _ = np.maximum(rank, depth), np.minimum(rank, depth, out=rank)
    return np.take_along_axis(depths, (forgiven * sightings).astype(int)[None], 0)[0], sightings


def pieces(solid: Volume) -> Int[np.ndarray, "x y z"]:
    """Labels from 1."""
    return ndimage.label(solid > 0, np.ones((3, 3, 3)))[0]


def hull_of(grid: Grid, solid: Volume, kept: Bool[np.ndarray, "x y z"]) -> Hull | None:
    if not kept.any():
        return None
    closed = np.pad(np.where(kept | (solid <= 0), solid, -solid), 1, constant_values=-grid.spacing)
    return Hull(grid.places(marching_cubes(closed, 0)[0] - 1), grid.spacing)


def main_hull(grid: Grid, solid: Volume) -> Hull | None:
    """Of the largest piece, with those that a thin link may join to it."""
    groups = ndimage.label(ndimage.maximum_filter(solid > 0, 5))[0]
    return hull_of(grid, solid, (solid > 0) & (groups == np.bincount(groups[solid > 0], minlength=1).argmax()))
