"""Colours for points of a surface: detail from the few photos that see each best, shading from all that see it."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import spsolve

from recon.capture.capture import Capture
from recon.capture.photos import in_parallel
from recon.geometry.cameras import Cameras
from recon.geometry.vectors import Points, unit
from recon.mesh.march import Faces
from recon.mesh.triangles import interpolate, neighbour_means
from recon.texturing.rays import RayCaster

Colours = Float[np.ndarray, "points 3"]

_SHARP_VIEWS, _MOST_VIEWS = 3, 100
_GRAZING_COSINE = 0.1
# A photo's brightness is matched to the others' over about the square root of this many rings of vertices.
_LEVELLING_STEPS = 12
_BORDER_PIXELS = 20
_WELL_SEEN = 0.1  # of the density of pixels on the best-seen parts; below this a photo is a smear
_FADE = 0.02  # how much of a spreading colour is lost at each ring of vertices


class PhotoBlend:
    """Weights and corrections are worked out at a coarse mesh's vertices, and vary smoothly between them."""

    def __init__(
        self, vertices: Points, faces: Faces, normals: Points, cameras: Cameras, capture: Capture, caster: RayCaster
    ) -> None:
        """`vertices` lie just outside the surface in `caster`. `cameras` are `capture`'s, in the frame of both."""
        views = cameras.spread_views(_MOST_VIEWS)
        self._usable = {view: capture.usable(view) for view in views}
        self._views, self._cameras, self._capture, self._caster = views, cameras, capture, caster
        means = neighbour_means(faces, len(vertices)).astype(np.float32)
        quality = np.zeros((len(vertices), len(views)), np.float32)
        samples = np.zeros((*quality.shape, 3), np.float32)

        def look(column: int) -> None:
            view = views[column]
            rays = cameras.centres[view] - vertices
            facing = np.vecdot(unit(rays), normals) - _GRAZING_COSINE
            rows = np.flatnonzero(facing > 0)
            samples[rows, column], trust = self._look(view, vertices[rows])
            trust *= self._is_clear(view, vertices[rows])
            # The pixels that the photo spends on a unit of surface.
            density = facing[rows] * cameras.intrinsics[view, 0, 0] ** 2 / np.vecdot(rays[rows], rays[rows])
            quality[rows, column] = trust * density

        in_parallel(look, range(len(views)))
        # Next to an occluding edge, a small error in the surface would put the wrong part's colour on it.
        around = means @ (quality > 0).astype(np.float32)
        quality *= around**2
        self._in_the_open = ((quality > 0) & (around > 0.999)).T.copy()  # the vertex is seen, and so are all round it
        best = quality.max(axis=1)
        quality /= np.maximum(best[:, None], 1e-20)
        consensus = np.einsum("vp,vpc->vc", quality, samples) / np.maximum(quality.sum(axis=1, keepdims=True), 1e-9)
        self._corrections = in_parallel(
            lambda column: _levelling(samples[:, column], consensus, quality[:, column, None], means), range(len(views))
        )
        confidence = np.minimum(best / (_WELL_SEEN * np.quantile(best, 0.95) + 1e-20), 1)
        self._mean = confidence @ consensus / max(confidence.sum(), 1e-9)
        spread = self._mean + _spread(consensus - self._mean, confidence, means)
        self._backdrop = np.c_[spread, confidence].astype(np.float32)
        quality = (quality + means @ quality) / 2
        also_ran = np.sort(quality, axis=1)[:, -_SHARP_VIEWS - 1, None] if len(views) > _SHARP_VIEWS else 0
        leads = np.maximum(quality - 0.97 * also_ran, 0)
        self._weights = csr_array(leads / np.maximum(leads.max(axis=1, keepdims=True), 0.02))

    def colours(
        self,
        points: Points,
        lifted: Points,
        corners: Int[np.ndarray, "points 3"],
        weights: Float[np.ndarray, "points 3"],
        on_base: Bool[np.ndarray, " points"],
    ) -> Colours:
        """`lifted` are the points just outside the surface. `corners` and `weights` place them on the coarse mesh."""
        sums, totals = np.zeros((len(points), 3), np.float32), np.zeros(len(points), np.float32)
        layout = weights.ravel(), corners.ravel(), np.arange(0, corners.size + 1, 3)
        by_view = (csr_array(layout, shape=(len(points), self._weights.shape[0])) @ self._weights).tocsc()
        by_view.data *= by_view.data * (by_view.data**2 > 1e-3)
        by_view.eliminate_zeros()
        for column in np.flatnonzero(np.diff(by_view.indptr)):
            view, own = self._views[column], slice(*by_view.indptr[column : column + 2])
            rows = by_view.indices[own]
            colours, trust = self._look(view, points.take(rows, axis=0))
            near = corners.take(rows, axis=0)
            doubtful = np.flatnonzero(~self._in_the_open[column][near.T].all(axis=0))
            trust[doubtful] *= self._is_clear(view, lifted[rows[doubtful]])
            colours *= np.exp(interpolate(self._corrections[column], near, weights.take(rows, axis=0)))
            shares = (by_view.data[own] * trust).astype(np.float32)
            sums[rows] += shares[:, None] * colours
            totals[rows] += shares
        backdrop, confidence = np.split(interpolate(self._backdrop, corners, weights), [3], axis=1)
        # The base's faces run from rim to rim, and would draw the rim's colours across it in streaks.
        backdrop[on_base] = self._mean
        return backdrop + confidence * (sums - totals[:, None] * backdrop) / np.maximum(totals, 0.02)[:, None]

    def _is_clear(self, view: int, lifted: Points) -> Bool[np.ndarray, " points"]:
        return self._caster.is_clear(lifted, self._cameras.centres[view] - lifted)

    def _look(self, view: int, points: Points) -> tuple[Colours, Float[np.ndarray, " points"]]:
        """The photo's colour at each point, and a weight that is 0 where the point is off the mask or the picture."""
        camera = self._cameras.select([view])
        (pixels,), (depths,) = camera.project(points)
        margins = np.minimum(pixels, camera.sizes[0] - 1 - pixels)
        trust = np.clip(np.minimum(*margins.T) / _BORDER_PIXELS, 0, 1) * (depths > 0)
        if (usable := self._usable[view]) is not None:
            trust *= (_sample(usable, pixels)[:, 0] / 255) ** 4
        return _sample(self._capture.images[view], pixels), trust


def _spread(colours: Colours, confidence: Float[np.ndarray, " vertices"], means: csr_array) -> Colours:
    """The colours where they are sure, flowing on into unseen parts and fading there to 0."""
    system = diags_array(confidence + (1 - confidence) * (1 + _FADE)) - diags_array(1 - confidence) @ means
    return spsolve(system.tocsc(), confidence[:, None] * colours)


def _levelling(
    samples: Colours, consensus: Colours, weights: Float[np.ndarray, "points 1"], means: csr_array
) -> Colours:
    """The logarithm of the smooth gain that brings one photo to the mean of all: it undoes exposure and sheen."""
    local = np.hstack([weights * consensus, weights * samples, weights])
    for _ in range(_LEVELLING_STEPS):
        local = means @ local
    # A few grey levels on both sides keep the ratio steady in the dark.
    floor = 4 * local[:, 6:] + 1e-6
    return np.log((local[:, :3] + floor) / (local[:, 3:6] + floor))


def _sample(image: UInt8[np.ndarray, "height width *channels"], pixels: Float[np.ndarray, "points 2"]) -> Colours:
    # cv2.remap takes maps of under 32,767 a side, so the points are laid out in rows.
    rows = np.zeros((len(pixels) // 1024 + 1, 1024, 2), np.float32)
    rows.reshape(-1, 2)[: len(pixels)] = pixels
    values = cv2.remap(image, rows, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return values.reshape(rows.size // 2, -1)[: len(pixels)].astype(np.float32)
