"""Where a photo shows the table: there, the other photos show the same grain at the same place on it."""

import cv2
import numpy as np
from jaxtyping import Float

from recon.capture.finding.shots import Map, Shot
from recon.geometry.planes import Plane, heights

_NEIGHBOURS, _WINDOW = 8, 2.5
SURELY_TABLE = 0.6  # a likeness that chance seldom gives


def table_likeness(shots: list[Shot], wholes: list[Shot], table: Plane | None) -> list[Map]:
    """For each shot, its correlation with those of `wholes` that agree best. Low where the table is plain, too."""
    if table is None:
        return [np.zeros(shot.shape, np.float32) for shot in shots]
    greys = [_grey(whole) for whole in wholes]
    directions = np.array([whole.frame.view.rotation[2] for whole in wholes])
    maps = []
    for shot in shots:
        own, (fine_x, fine_y) = _grain(_grey(shot)), shot.frame.size
        closeness = directions @ shot.frame.view.rotation[2]
        # From nearly the same place, everything looks alike.
        others = [other for other in np.argsort(-closeness) if closeness[other] < np.cos(np.radians(8))]
        best = np.zeros((2, fine_y, fine_x), np.float32)
        for other in others[:_NEIGHBOURS]:
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            warped = cv2.warpPerspective(greys[other], _over(table, shot, wholes[other]), shot.frame.size, flags=flags)
            likeness = _blurred(own * _grain(warped), 1.5 * _WINDOW)
            best = np.stack([np.maximum(best[0], likeness), np.maximum(best[1], np.minimum(best[0], likeness))])
        maps.append(best.mean(0))
    return maps


def _over(table: Plane, shot: Shot, other: Shot) -> Float[np.ndarray, "3 3"]:
    """From a pixel to the one at which the other shot shows the same place on the table."""
    (here,), (there,) = shot.camera.projections, other.camera.projections
    centre = shot.frame.view.centre
    shift = np.outer(there @ np.append(centre, 1), table[:3]) / heights(table, centre)
    return (there[:, :3] - shift) @ np.linalg.inv(here[:, :3])


def _grey(shot: Shot) -> Map:
    return cv2.cvtColor(shot.picture, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _blurred(values: Map, deviation: float) -> Map:
    return cv2.GaussianBlur(values, (2 * int(2 * deviation) + 1,) * 2, deviation)


def _grain(grey: Map) -> Map:
    """Fine detail at unit contrast, which light and gloss leave alone."""
    detail = _blurred(grey, 0.7) - _blurred(grey, 2)
    return detail / np.sqrt(_blurred(detail**2, _WINDOW) + 0.1)
