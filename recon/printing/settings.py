"""What can be asked of an export."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from recon.errors import InputError

Numbers = tuple[float, ...]

EDITS = ("crop", "crop_turn", "cuts", "erase_lumps", "erase_pieces", "smoothing", "up", "front")
MOST_SMOOTHING = 15

_QUICK_FACES = 300_000
_RANGES = {
    "max_faces": (100, math.inf),
    "grid_faces": (10_000, 4_000_000),
    "texture_size": (256, 4096),
    "smoothing": (0, MOST_SMOOTHING),
}
_MAY_BE_ZERO = ("pedestal_mm", "smoothing")
_MOST_ITEMS = {"cuts": 100, "erase_lumps": 500, "erase_pieces": 100}
_SMALLEST, _LARGEST = 1e-12, 1e12


class _Form(NamedTuple):
    length: int
    text: str
    holds: Callable[[Numbers], bool] = lambda _: True


def _has_direction(numbers: Numbers) -> bool:
    return math.hypot(*numbers[:3]) > _SMALLEST


_DIRECTION = _Form(3, "[x,y,z], a direction that is not zero", _has_direction)
_FORMS = {
    "crop": _Form(
        6, "[x0,y0,z0,x1,y1,z1], the lower corner first", lambda box: all(box[i] < box[i + 3] for i in range(3))
    ),
    "crop_turn": _Form(3, "[x,y,z], an axis whose length is the angle in degrees"),
    "cuts": _Form(4, "[[a,b,c,d], ...], each with a normal a,b,c that is not zero", _has_direction),
    "erase_lumps": _Form(4, "[[x,y,z,radius], ...], each with a radius above 0", lambda ball: ball[3] > 0),
    "erase_pieces": _Form(3, "[[x,y,z], ...]"),
    "up": _DIRECTION,
    "front": _DIRECTION,
    "measure": _Form(
        7,
        "[x0,y0,z0,x1,y1,z1,mm], two different points and a distance above 0",
        lambda line: math.dist(line[:3], line[3:6]) > _SMALLEST and line[6] > 0,
    ),
}


@dataclass(frozen=True)
class ExportSettings:
    """Lengths are those of the finished model. With no height, length or scale it has its true size.

    Points, directions and radii are in mesh.ply's frame.
    """

    height_mm: float | None = None  # the model's height, the pedestal included
    length_mm: float | None = None  # the longest of its length, width and height
    scale: float | None = None  # times the measured size
    default_height_mm: float = 100.0  # the height where the capture's units are unknown
    pedestal_mm: float | None = None  # a round plate's thickness; 0 for none; unset, one only if it would fall over
    hollow_mm: float | None = None  # the wall of a hollow print
    drain_mm: float = 3.5  # the diameter of its drain holes
    min_wall_mm: float = 0.8  # thinner walls are reported
    thicken: bool = False  # make thinner walls min_wall_mm thick
    max_faces: int | None = None  # unset, 1,000,000 for printing and 40,000 for screens
    grid_faces: int = 800_000  # about how many faces the solid has before any simplification; a light GLB's has half
    texture_size: int = 2048  # the side of the colour and the normal map, in texels
    density_g_cm3: float = 1.24  # of the material; this is PLA's
    crop: Numbers | None = None  # x0, y0, z0, x1, y1, z1: only what is in this box is kept
    crop_turn: Numbers | None = None  # turns that box about its middle: an axis x, y, z, as long as the degrees
    cuts: tuple[Numbers, ...] = ()  # planes, each a, b, c, d: only what has ax + by + cz + d > 0 is kept
    erase_lumps: tuple[Numbers, ...] = ()  # balls, each x, y, z, radius: the surface in them gives way to a membrane
    erase_pieces: tuple[Numbers, ...] = ()  # points, each x, y, z, on separate pieces that are left out
    smoothing: float = 0.0  # ripples shorter than this percentage of the longest side are smoothed away
    up: Numbers | None = None  # x, y, z: the direction that becomes the model's up, once the table is cut off
    front: Numbers | None = None  # x, y, z: the side that faces -Y; unset, a print's sides are square to the bed
    measure: Numbers | None = None  # x0, y0, z0, x1, y1, z1, mm: two points and their true distance

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None or isinstance(value, bool | tuple) or (field.name in _MAY_BE_ZERO and value == 0):
                continue
            if not 0 < value < math.inf:
                raise InputError(f"export.{field.name} is {value}. Give a positive number.")
            least, most = _RANGES.get(field.name, (0, math.inf))
            if not least <= value <= most:
                allowed = f"{least} or more" if most == math.inf else f"from {least} to {most}"
                raise InputError(f"export.{field.name} is {value}. Give {allowed}.")
        self._check_edits()
        if len(sizes := [name for name in ("height_mm", "length_mm", "scale") if getattr(self, name)]) > 1:
            raise InputError(
                f"Both export.{sizes[0]} and export.{sizes[1]} are set, and each fixes the size. Keep one."
            )
        if self.hollow_mm is not None and self.hollow_mm < self.min_wall_mm:
            raise InputError(
                f"A hollow wall of {self.hollow_mm:g} mm is too thin to print. "
                f"Give {self.min_wall_mm:g} mm or more, or lower export.min_wall_mm."
            )

    def _check_edits(self) -> None:
        for name, form in _FORMS.items():
            value, is_list = getattr(self, name), name in _MOST_ITEMS
            if is_list and len(value) > _MOST_ITEMS[name]:
                raise InputError(f"export.{name} has {len(value)} items. Give up to {_MOST_ITEMS[name]}.")
            for item in value if is_list else [value] * (value is not None):
                is_formed = len(item) == form.length and all(abs(number) < _LARGEST for number in item)
                if not (is_formed and form.holds(item)):
                    raise InputError(f"export.{name} {'holds' if is_list else 'is'} {list(item)}. Give {form.text}.")
        if self.crop_turn is not None and self.crop is None:
            raise InputError("export.crop_turn turns the box of export.crop. Give that too.")

    @property
    def edits(self) -> dict[str, Any]:
        """The settings that change the shape or turn it, where they are set."""
        return {name: value for name in EDITS if (value := getattr(self, name))}

    def unedited(self) -> "ExportSettings":
        return replace(self, **{name: getattr(ExportSettings, name) for name in EDITS})

    def for_screen(self) -> "ExportSettings":
        """Without a pedestal unless one is asked for. The usual light model is made from a coarser solid."""
        grid_faces = self.grid_faces if self.max_faces else max(self.grid_faces // 2, _RANGES["grid_faces"][0])
        return replace(self, pedestal_mm=self.pedestal_mm or 0, grid_faces=grid_faces)

    def quick(self) -> "ExportSettings":
        """These settings on a coarser grid, for the print that every training run leaves."""
        return replace(self, grid_faces=min(self.grid_faces, _QUICK_FACES))
