"""Light at a surface's vertices: shadows and ambient occlusion from depth maps, and highlights."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from recon.geometry.vectors import Points
from recon.scenes.primitives import step
from recon.scenes.raster import rasterise, unoccluded
from recon.scenes.rig import GOLDEN_ANGLE, bounding_sphere, directions, framing
from recon.scenes.scene import Colours, Lamp, Light, Values
from recon.scenes.surface import Surface

_SKY_DIRECTIONS, _LAMP_DIRECTIONS, _SHADOW_MAP = 48, 10, (384, 384)
_SKY_COLOUR, _TABLE_BOUNCE = (0.95, 1.0, 1.08), (0.62, 0.46, 0.33)


@dataclass(frozen=True)
class Illumination:
    """The light that reaches each vertex, which does not depend on the camera."""

    ambient: Colours
    lamps: tuple[Values, ...]  # of each lamp: the visible share times the cosine


def _received(surface: Surface, caster: Surface, sources: Points) -> Float[np.ndarray, "sources points"]:
    """The cosine towards each distant source, or 0 in the caster's shadow."""
    centre, radius = bounding_sphere(caster.vertices)
    cameras = framing(centre, radius, sources * radius * 40, _SHADOW_MAP)
    received = np.maximum(sources.astype(np.float32) @ surface.normals.T, 0)
    for index, cosines in enumerate(received):
        camera = cameras.select([index])
        cosines *= unoccluded(
            camera, rasterise(camera, caster.vertices, caster.faces), surface.vertices, surface.normals
        )
    return received


def ambient_light(surface: Surface, caster: Surface) -> Colours:
    """Light from the room above and the table below; 1 on an open surface under an even white sky."""
    index = np.arange(_SKY_DIRECTIONS)
    sources = directions(index * GOLDEN_ANGLE, np.degrees(np.arcsin(2 * (index + 0.5) / _SKY_DIRECTIONS - 1)))
    colours = np.where(sources[:, 2:] > 0, _SKY_COLOUR, _TABLE_BOUNCE).astype(np.float32)
    return _received(surface, caster, sources).T @ colours * (4 / _SKY_DIRECTIONS)


def lamp_light(surface: Surface, caster: Surface, lamp: Lamp) -> Values:
    index = np.arange(_LAMP_DIRECTIONS)
    offset = lamp.radius * np.sqrt((index + 0.5) / _LAMP_DIRECTIONS) * np.exp(1j * np.radians(index * GOLDEN_ANGLE))
    azimuth = lamp.azimuth + offset.real / np.cos(np.radians(lamp.elevation))
    return _received(surface, caster, directions(azimuth, lamp.elevation + offset.imag)).mean(0)


def _bar_shadow(vertices: Points, source: Float[np.ndarray, " 3"], random: np.random.Generator) -> Values:
    """1 in the shadow of a long bar, placed at random across the light near the object."""
    across = np.cross(source, random.standard_normal(3))
    offset = (vertices - vertices[0]) @ (across / np.linalg.norm(across)).astype(np.float32) - random.uniform(-160, 160)
    return step(np.abs(offset) - random.uniform(10, 60), 1.5, -1.5)


def vertex_colours(
    surface: Surface,
    illumination: Illumination,
    light: Light,
    shininess: float,
    eye: Float[np.ndarray, " 3"],
    random: np.random.Generator,
) -> tuple[Colours, Colours]:
    """The diffuse and the specular light that leave each vertex towards the eye."""
    view = eye.astype(np.float32) - surface.vertices
    view /= np.sqrt(np.einsum("nc,nc->n", view, view))[:, None]
    facing = np.einsum("nc,nc->n", view, surface.normals)
    received, highlights = [], []
    for lamp, lit in zip(light.lamps, illumination.lamps, strict=True):
        source = directions(np.array(lamp.azimuth), np.array(lamp.elevation)).astype(np.float32)
        if light.passing_shadow:
            lit = lit * (1 - light.passing_shadow * _bar_shadow(surface.vertices, source, random))
        halfway = (facing + surface.normals @ source) / np.sqrt(np.maximum(2 + 2 * (view @ source), 1e-6))
        received.append(lit)
        highlights.append(lit * surface.gloss * np.exp(np.maximum(shininess * (np.minimum(halfway, 1) - 1), -30)))
    colours = np.array([lamp.colour for lamp in light.lamps], np.float32).reshape(-1, 3)
    ambient = light.ambient * illumination.ambient
    # The room's mirror image is a band of windows, brighter at grazing angles (Schlick's approximation).
    mirrored = 2 * facing * surface.normals[:, 2] - view[:, 2]
    windows = 0.25 + 2 * step(np.abs(mirrored - 0.35), 0.25, 0.15)
    reflection = surface.gloss * windows * (0.05 + 0.6 * np.square(np.square(1 - np.abs(facing))))
    shape = (len(colours), len(view))
    diffuse = surface.albedo * (ambient + np.reshape(received, shape).T @ colours)
    return diffuse, np.reshape(highlights, shape).T @ colours + ambient * reflection[:, None]
