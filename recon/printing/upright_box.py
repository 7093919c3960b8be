"""An object's size: the sides of the smallest box that stands upright and holds it."""

from typing import NamedTuple

import cv2
import numpy as np

from recon.geometry.vectors import Points


class UprightBox(NamedTuple):
    length: float  # the longer of the level sides
    width: float
    height: float
    turn: float  # in radians about Z, by 45° at most, from the axes to its level sides

    @classmethod
    def around(cls, points: Points) -> "UprightBox":
        """For points in a frame with Z up."""
        level = points[:, :2] - points[0, :2]
        degrees = cv2.minAreaRect(level.astype(np.float32))[2]
        turn = float(np.radians((degrees + 45) % 90 - 45))
        cosine, sine = np.cos(turn), np.sin(turn)
        width, length = sorted(float(np.ptp(level @ side)) for side in ([cosine, sine], [-sine, cosine]))
        return cls(length, width, float(np.ptp(points[:, 2])), turn)

    @property
    def size(self) -> list[float]:
        return [self.length, self.width, self.height]


def size_text(size: list[float]) -> str:
    """A length, a width and a height in millimetres, labelled."""
    length, width, height = size
    return f"{length:.1f} long x {width:.1f} wide x {height:.1f} high, in mm"
