"""What can be asked of an export."""

import math
from dataclasses import dataclass, fields, replace

from recon.errors import InputError

_QUICK_FACES = 300_000
_RANGES = {"max_faces": (100, math.inf), "grid_faces": (10_000, 4_000_000), "texture_size": (256, 4096)}


@dataclass(frozen=True)
class ExportSettings:
    """Lengths are those of the finished model. With neither a height nor a scale it has its measured size."""

    height_mm: float | None = None  # the model's height, the pedestal included
    scale: float | None = None  # times the measured size
    default_height_mm: float = 100.0  # the height where the capture's units are unknown
    pedestal_mm: float | None = None  # a round plate's thickness; 0 for none; unset, one only if it would fall over
    hollow_mm: float | None = None  # the wall of a hollow print
    drain_mm: float = 3.5  # the diameter of its drain holes
    min_wall_mm: float = 0.8  # thinner walls are reported
    thicken: bool = False  # make thinner walls min_wall_mm thick
    max_faces: int | None = None  # unset, 1,000,000 for printing and 40,000 for screens
    grid_faces: int = 800_000  # about how many faces the solid has before any simplification
    texture_size: int = 2048  # the side of the colour and the normal map, in texels
    density_g_cm3: float = 1.24  # of the material; this is PLA's

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None or isinstance(value, bool) or (field.name, value) == ("pedestal_mm", 0):
                continue
            if not 0 < value < math.inf:
                raise InputError(f"export.{field.name} is {value}. Give a positive number.")
            least, most = _RANGES.get(field.name, (0, math.inf))
            if not least <= value <= most:
                allowed = f"{least} or more" if most == math.inf else f"from {least} to {most}"
                raise InputError(f"export.{field.name} is {value}. Give {allowed}.")
        if self.height_mm is not None and self.scale is not None:
            raise InputError("Both export.height_mm and export.scale are set, and each fixes the size. Keep one.")
        if self.hollow_mm is not None and self.hollow_mm < self.min_wall_mm:
            raise InputError(
                f"A hollow wall of {self.hollow_mm:g} mm is too thin to print. "
                f"Give {self.min_wall_mm:g} mm or more, or lower export.min_wall_mm."
            )

    def quick(self) -> "ExportSettings":
        """These settings on a coarser grid, for the print that every training run leaves."""
        return replace(self, grid_faces=min(self.grid_faces, _QUICK_FACES))
