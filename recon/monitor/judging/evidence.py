"""Everything that is measured on a finished mesh. Lengths are in pixel widths, and shares are of what cameras see."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import trimesh
from jaxtyping import Bool

from recon.capture.capture import Capture
from recon.model.model import Model
from recon.monitor.judging.colours import colour_fit
from recon.monitor.judging.depths import MATCH, Depths, Matcher
from recon.monitor.judging.lens import Lens
from recon.monitor.judging.outlines import Shape, on_edges, overhang
from recon.monitor.judging.sights import sights_of, spots_of
from recon.stereo.cones import outline_gap
from recon.stereo.photos import GreyPhotos

_TOUCH = 0.03  # of the bounds' radius
_FEWEST_PAIRS, _OFTEN = 150, 0.3  # where photos hardly match anywhere, chance makes breaks


@dataclass(frozen=True)
class Measures:
    """As summary.json has them. The defaults are those of a mesh that no camera sees."""

    across_px: float = 0  # the mesh's size
    confirmed: float = 0  # where the photos' texture matches on the mesh
    contradicted: float = 0  # where it matches at another depth instead
    depth_miss_px: float = 0  # how far off that is, averaged over all that is seen
    on_edges: float = 0  # of the mesh's outline, what lies on an edge of the photo
    colour_error: float = 1  # as a share of the photos' contrast
    blotched: float = 0  # where nothing is confirmed, and colours fit far worse than elsewhere
    at_bounds: float = 0  # what touches the bounds
    cut: float = 0  # what touches them and is not confirmed
    left_out: float = 0  # of the masks, what the mesh does not cover
    added: float = 0  # of the mesh, what the masks do not cover
    outline_miss_px: float = 0  # how far either is from the other, averaged over its area
    lens_zoom: float = 1  # the factor on the focal length that fits the photos clearly better, if any does
    lens_miss_px: float = 0  # how far that lens would move the surface


class Evidence:
    def __init__(self, mesh: trimesh.Trimesh, capture: Capture, photos: GreyPhotos, model: Model) -> None:
        """`capture` is that of `photos`, with the cameras as training corrected them."""
        self.capture, self.photos, self.model, self.step = capture, photos, model, 2**photos.stereo_level
        self.vertices = trimesh.transform_points(mesh.vertices, np.linalg.inv(capture.to_world))
        sights = list(sights_of(self.vertices, np.asarray(mesh.faces), capture))
        self.views, self.shapes = [sight.view for sight in sights], [sight.covered for sight in sights]
        self.images, self.spots = [capture.images[view] for view in self.views], spots_of(sights)
        self.ignored = [sight.ignored for sight in sights]

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.photos, self.capture.cameras, self.spots)

    @cached_property
    def _depths(self) -> Depths:
        return Depths.of(self._matcher)

    @cached_property
    def _masks(self) -> list[Shape]:
        """As training corrected them. Among ignored pixels they agree with the mesh."""
        if (outlines := self.photos.outlines) is None:
            return []
        return [
            np.where(ignored, shape, outlines.masks[view, : len(shape), : shape.shape[1]] > 127)
            for view, shape, ignored in zip(self.views, self.shapes, self.ignored, strict=True)
        ]

    @cached_property
    def measures(self) -> Measures:
        if not len((spots := self.spots).views):
            return Measures()
        depths, footprint = self._depths, self.capture.cameras.footprint
        is_open = depths.confirmed[spots.surroundings()].mean(1) < 0.5
        touches = np.linalg.norm(spots.points, axis=1) > 1 - _TOUCH
        colour_error, blotched = colour_fit(self.model, self.capture, spots, depths.confirmed)
        values = {
            "across_px": np.ptp(spots.points, axis=0).max() / footprint,
            "confirmed": depths.confirmed.mean(),
            "contradicted": np.mean(is_open & (depths.misses > 0)),
            "depth_miss_px": np.mean(is_open * depths.misses),
            "on_edges": on_edges(self.images, self.shapes, self.ignored, self.step),
            "colour_error": colour_error,
            "blotched": blotched,
            "at_bounds": touches.mean(),
            "cut": np.mean(touches & ~depths.confirmed),
        }
        if self._masks:
            left_out, lacking = overhang(self._masks, self.shapes, self.step)
            added, beyond = overhang(self.shapes, self._masks, self.step)
            values |= {"left_out": left_out, "added": added, "outline_miss_px": lacking + beyond}
        if lens := Lens.of(self.photos, self.capture.cameras, spots.select(depths.confirmed)):
            reach = np.abs(np.vecdot(spots.points - spots.points.mean(0), spots.normals)).mean() / footprint
            values |= {"lens_zoom": lens.zoom, "lens_miss_px": abs(1 - 1 / lens.zoom) * reach + abs(lens.bend)}
        return Measures(**{name: round(float(value), 3) for name, value in values.items()})

    # The rest says why a mesh is wrong, and so is measured only where one is.

    def masks_on_edges(self) -> float:
        return on_edges(self.images, self._masks, self.ignored, self.step)

    def masks_gap(self) -> float:
        """By how many pixels the cameras and the masks contradict each other."""
        assert self.capture.masks is not None
        return outline_gap(self.capture.cameras.select(self.views), self.capture.masks[self.views])

    def is_cut_by_table(self) -> bool:
        """Whether most of what the mesh leaves of the masks shows the space behind the support."""
        if (plane := self.capture.support) is None or not self._masks:
            return False
        base, behind = self.vertices[self.vertices @ plane[:3] + plane[3] < 0.01], []
        shadow = (base[:: 1 + len(base) // 500] - np.linspace(0, 1, 30)[:, None, None] * plane[:3]).reshape(-1, 3)
        for view, mask, shape in zip(self.views, self._masks, self.shapes, strict=True):
            pixels, depths = self.capture.cameras.select([view]).project(shadow)
            if (depths > 0).any():
                hull = cv2.convexHull(pixels[depths > 0].clip(-1e4, 1e4).astype(np.int32))
                behind.append(cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), hull, 1)[mask & ~shape])
        return 2 * sum(own.sum() for own in behind) > sum(map(len, behind))

    def grain(self) -> float:
        """By how many grey levels a spot typically differs from the pixels round it."""
        ring = self.step * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])
        x, y = (self.spots.pixels[:, None] + 2 * ring).clip(0, self.capture.cameras.sizes.min(0) - 1).T
        grey = self.capture.images[self.spots.views, y, x].mean(2)
        return float(np.median(np.abs(grey[0] - grey[1:].mean(0)))) if grey.size else 0.0

    def break_in_order(self) -> tuple[float, int]:
        """How often photos match across the clearest break in their order, against on either side; and where it is."""
        best, views = (1.0, 0), self.spots.views[:, None]
        if not len(views):
            return best
        others = self._matcher.neighbours.cpu().numpy()[self.spots.views]
        matches: Bool[np.ndarray, "n sources"] = self._depths.shared > MATCH
        for first in range(1, len(self.capture)):
            crosses = (views < first) != (others < first)
            rows = crosses.any(1, keepdims=True) & ~crosses.all(1, keepdims=True)
            across, within = matches[rows & crosses], matches[rows & ~crosses]
            if across.size >= _FEWEST_PAIRS and within.mean() > _OFTEN:
                best = min(best, (across.mean() / within.mean(), first))
        return best
