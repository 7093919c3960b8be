"""Where a photo shows the table: there, the other photos show the same grain at the same place on it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from recon.capture.photos import in_parallel
from recon.finding.hull import Hull
from recon.finding.shots import Map, Shot, blurred, depth_in
from recon.geometry.planes import Plane, heights

SURELY_TABLE = 0.6  # a likeness that chance seldom gives
_NEIGHBOURS, _WINDOW = 8, 2.5
_NARROW = 1.1  # a filter that carries little across an outline
_LEAST_PARALLAX = np.radians(8)  # from nearly the same place, everything looks alike


@dataclass(frozen=True)
class TableViews:
    plane: Plane | None
    witnesses: list[Shot]  # whole photos
    clear: list[np.ndarray] | None = None  # for each, 255 where the object is not in the way

    def behind(self, hull: Hull) -> "TableViews":
        clear = in_parallel(lambda shot: depth_in(hull.shadow(shot)) < -0.003 * shot.side, self.witnesses)
        return replace(self, clear=[255 * region.view(np.uint8) for region in clear])

    def likeness(self, shot: Shot) -> Map:
        """The correlation with the two witnesses that agree best. It is low where the table is plain, too."""
        own, (best, second) = _grain(_grey(shot)), np.zeros((2, *shot.shape), np.float32)
        for witness, move in self._neighbours(shot):
            likeness = blurred(own * _grain(_warped(_grey(self.witnesses[witness]), move, shot)), 1.5 * _WINDOW)
            best, second = np.maximum(best, likeness), np.maximum(second, np.minimum(best, likeness))
        return (best + second) / 2

    def cover(self, shot: Shot) -> Map:
        """Pixel by pixel: about 1 where the table's grain should show and does not, -1 where it does, else 0.

        This tells a mirror's rim, which has the table's colour, from the table.
        """
        assert self.clear is not None
        total, count = np.zeros((2, *shot.shape), np.float32)
        for witness, move in self._neighbours(shot):
            clear = cv2.erode(_warped(self.clear[witness], move, shot), np.ones((9, 9), np.uint8)) == 255
            total += clear * _detail(np.log(_warped(_grey(self.witnesses[witness]), move, shot) + 8), _NARROW)
            count += clear
        expected = total / np.maximum(count, 1)
        power = blurred(expected**2, 4) + 1e-6
        # The outline's own contrast must not drown the grain.
        own = _detail(np.log(_grey(shot) + 8), _NARROW)
        own = own.clip(-2.5 * np.sqrt(power), 2.5 * np.sqrt(power))
        match = blurred(own * expected, 4)
        shows = match > 0.75 * np.sqrt(power * blurred(own**2, 4))
        nearby = blurred(shows.astype(np.float32), 8)
        gain = (blurred(shows * match / power, 8) / (nearby + 1e-6)).clip(0.3, 3)
        return (10 * nearby).clip(0, 1) * (expected**2 - 2 * own * expected / gain) / power

    def _neighbours(self, shot: Shot) -> Iterator[tuple[int, np.ndarray]]:
        """Witnesses, with the map from the shot's pixels to those at which each shows the same place on the table."""
        if self.plane is None:
            return
        view, (here,) = shot.frame.view, shot.camera.projections
        closeness = np.array([witness.frame.view.rotation[2] for witness in self.witnesses]) @ view.rotation[2]
        order = np.argsort(-closeness)
        for witness in order[closeness[order] < np.cos(_LEAST_PARALLAX)][:_NEIGHBOURS]:
            (there,) = self.witnesses[witness].camera.projections
            shift = np.outer(there @ np.append(view.centre, 1), self.plane[:3]) / heights(self.plane, view.centre)
            yield witness, (there[:, :3] - shift) @ np.linalg.inv(here[:, :3])


def _warped(values: np.ndarray, move: np.ndarray, shot: Shot) -> np.ndarray:
    return cv2.warpPerspective(values, move, shot.frame.size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def _grey(shot: Shot) -> Map:
    return cv2.cvtColor(shot.picture, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _detail(grey: Map, width: float) -> Map:
    return blurred(grey, 0.7) - blurred(grey, width)


def _grain(grey: Map) -> Map:
    """Fine detail at unit contrast, which light and gloss leave alone."""
    detail = _detail(grey, 2)
    return detail / np.sqrt(blurred(detail**2, _WINDOW) + 0.1)
