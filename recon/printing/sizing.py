"""How large the model is to be."""

import math
from dataclasses import dataclass

import numpy as np

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.printing.settings import ExportSettings

# A size outside these is a slip of units: no printer makes it.
_HEIGHTS_MM = (1, 100_000)


@dataclass(frozen=True)
class Sizing:
    """A height, a longest side, or so many millimetres to a radius of the bounding sphere."""

    description: str
    height_mm: float | None = None
    length_mm: float | None = None
    radius_mm: float = 0.0

    @classmethod
    def of(cls, capture: Capture, settings: ExportSettings) -> "Sizing":
        if settings.height_mm is not None:
            return cls("the height asked for", settings.height_mm)
        if settings.length_mm is not None:
            return cls("the longest side asked for", length_mm=settings.length_mm)
        if (unit_mm := millimetres_per_unit(capture, settings)) is not None:
            radius = float(np.linalg.norm(capture.to_world[:3, 0])) * unit_mm
            description = "true size" if settings.scale is None else f"{settings.scale:g} x true size"
            return cls(description, radius_mm=radius * (settings.scale or 1))
        if settings.scale is not None:
            raise InputError(
                "export.scale needs the true size, and this case's units are unknown. Give a height, or export.measure."
            )
        return cls("the default height: the true size is unknown", settings.default_height_mm)

    def millimetres(self, length: float, height: float, pedestal_mm: float = 0.0) -> float:
        """The model's millimetres to a radius, for an object so many radii long, and high without its pedestal."""
        object_mm = height * self.radius_mm if self.height_mm is None else self.height_mm - pedestal_mm
        if self.length_mm is not None:
            object_mm = min(self.length_mm * height / length, self.length_mm - pedestal_mm)
        if pedestal_mm > object_mm:
            raise InputError(f"A pedestal of {pedestal_mm:g} mm would be most of the model's height. Make it thinner.")
        if not _HEIGHTS_MM[0] <= object_mm <= _HEIGHTS_MM[1]:
            raise InputError(
                f"The model would be {object_mm:g} mm high ({self.description}). "
                f"Give a height from {_HEIGHTS_MM[0]} to {_HEIGHTS_MM[1]} mm."
            )
        return object_mm / height


def millimetres_per_unit(capture: Capture, settings: ExportSettings) -> float | None:
    """Of mesh.ply's frame: by the measured distance, or else as the capture has it."""
    if settings.measure is None:
        return capture.millimetres_per_unit
    return settings.measure[6] / math.dist(settings.measure[:3], settings.measure[3:6])
