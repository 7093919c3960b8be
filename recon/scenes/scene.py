"""What describes a generated photo set. Lengths are millimetres, Z is up and the table is Z = 0."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float

from recon.geometry.vectors import Points

Values = Float[np.ndarray, "..."]
Colours = Float[np.ndarray, "points 3"]  # linear RGB
Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Shape:
    """A painted solid that stands on Z = 0, inside the box from `lower` to `upper`."""

    distance: Callable[[Points], Values]  # positive outside
    paint: Callable[[Points], Colours]
    lower: Vector
    upper: Vector


@dataclass(frozen=True)
class Material:
    grain: float = 0.22  # standard deviation of the logarithm of the fine texture's brightness
    grain_mm: float = 0.7
    gloss: float = 0.35  # strength of highlights and reflections
    shininess: float = 110.0  # Blinn-Phong exponent


@dataclass(frozen=True)
class Lamp:
    azimuth: float  # degrees
    elevation: float
    colour: Vector
    radius: float = 9.0  # degrees; a small lamp casts hard shadows


@dataclass(frozen=True)
class Light:
    lamps: tuple[Lamp, ...] = (Lamp(-125, 48, (1.05, 0.95, 0.80)), Lamp(60, 38, (0.36, 0.40, 0.48), 14))
    ambient: float = 0.48
    # The share of a lamp's light cut off by a bar that crosses it elsewhere in each photo, as DTU's robot arm does.
    passing_shadow: float = 0.0


@dataclass(frozen=True)
class Scene:
    """One capture. `motion` says how the views come about; the cameras written are always in the object's frame.

    orbit: the camera moves round a still object. turntable: the object turns before a camera at two heights, in a still
    room and light. turned_over: an orbit, and for the second half of the photos another with the object upside down.
    """

    shape: Shape
    material: Material = Material()
    light: Light = Light()
    motion: Literal["orbit", "turntable", "turned_over"] = "orbit"
    views: int = 32
    size: tuple[int, int] = (800, 600)  # width, height
    elevations: tuple[float, float] = (8.0, 62.0)  # the lowest and highest camera, in degrees
    distance: float = 3.6  # of the cameras, in radii of the object
    sphere: float = 1.1  # the declared bounding sphere, in radii of the object
    exposure: float = 0.05  # each photo's gain is within this of 1
    noise: float = 1.0  # standard deviation in grey levels of 255
    resolution: int = 320  # samples of the true surface along the longest side of the shape's box
    seed: int = 0
