"""Path-traced photo sets of plain, shiny and hollow objects, with their true surfaces.

    python -m benchmarks.traced FOLDER [NAME...]      writes FOLDER/NAME in NeuS's layout, with truth.npz

Needs `pip install -e ".[traced]"` and Debian's `blender-data`, for its light maps (Greg Zaal, CC0). Mitsuba also needs
LLVM 19: install `libllvm19` and set DRJIT_LIBLLVM_PATH=/usr/lib/x86_64-linux-gnu/libLLVM-19.so.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import mitsuba as mi
import mitsuba_oidn
import numpy as np
from jaxtyping import Float

from benchmarks.traced_objects import BOWL, CLUTTER, KNOT, TEAPOT
from recon.geometry.cameras import Cameras
from recon.scenes.grain import noise_at
from recon.scenes.photos import Photo, develop, labelled
from recon.scenes.primitives import mix, step
from recon.scenes.raster import rasterise
from recon.scenes.scene import Scene, Shape, Vector
from recon.scenes.surface import Surface, join, object_surface
from recon.scenes.write import write_scene

LIGHT_MAPS = Path("/usr/share/blender/datafiles/studiolights/world")
TABLE_MM, TABLE_TEXELS, SAMPLES = 380, 1800, 9


@dataclass(frozen=True)
class Setting:
    shape: Shape
    finish: dict[str, float]  # parameters of Mitsuba's principled material
    light_map: str
    table: tuple[Vector, Vector, Vector]  # its dark and light colour, and the size of its grain along each axis
    clutter: tuple[Shape, ...] = ()
    brightness: float = 0.18  # the first photo's mean, which is higher where it faces the light


_PINE = ((0.30, 0.17, 0.07), (0.58, 0.42, 0.22), (9, 0.9, 0.9))
_GRANITE = ((0.08, 0.08, 0.085), (0.42, 0.40, 0.37), (1.3, 1.3, 1.3))
_SLATE = ((0.04, 0.06, 0.07), (0.22, 0.27, 0.28), (1.2, 3, 1.2))
SETTINGS = {
    "dark_bowl": Setting(BOWL, {"roughness": 0.15}, "interior", _PINE),
    "red_teapot": Setting(TEAPOT, {"roughness": 0.3}, "courtyard", _GRANITE, CLUTTER, 0.8),
    "brass_knot": Setting(KNOT, {"roughness": 0.12, "metallic": 1.0}, "city", _SLATE),
}


def _mesh(surface: Surface, finish: dict[str, float]) -> "mi.Mesh":
    properties = mi.Properties()
    colour = {"type": "rgb", "value": surface.albedo[0].tolist()}
    properties["bsdf"] = mi.load_dict({"type": "principled", "base_color": colour, **finish})
    mesh = mi.Mesh("mesh", len(surface.vertices), len(surface.faces), properties, has_vertex_normals=True)
    buffers = mi.traverse(mesh)
    buffers["vertex_positions"] = surface.vertices.ravel()
    buffers["faces"] = surface.faces.astype(np.uint32).ravel()
    buffers.update()
    return mesh


def _table(dark: Vector, light: Vector, grain_mm: Vector) -> dict:
    x, y = np.meshgrid(*[np.linspace(-TABLE_MM, TABLE_MM, TABLE_TEXELS)] * 2)
    noise = noise_at(np.stack([x.ravel(), y.ravel(), np.zeros(x.size)], axis=1), grain_mm)
    texels = mix(dark, light, step(noise, -2.5, 2.5)).reshape(*x.shape, 3).astype(np.float32)
    texture = {"type": "bitmap", "bitmap": mi.Bitmap(texels), "raw": True}
    return {
        "type": "rectangle",
        "to_world": mi.ScalarTransform4f().scale(TABLE_MM),
        "bsdf": {"type": "diffuse", "reflectance": texture},
    }


def _sensor(camera: Cameras) -> "mi.Sensor":
    width, height = camera.sizes[0].tolist()
    _, down, forward = camera.rotations[0]
    centre = camera.centres[0]
    return mi.load_dict(
        {
            "type": "perspective",
            "fov": float(np.degrees(2 * np.arctan(width / 2 / camera.intrinsics[0, 0, 0]))),
            "to_world": mi.ScalarTransform4f().look_at(centre.tolist(), (centre + forward).tolist(), (-down).tolist()),
            "film": {"type": "hdrfilm", "width": width, "height": height, "rfilter": {"type": "box"}},
            "sampler": {"type": "multijitter", "sample_count": SAMPLES},
        }
    )


def trace_photos(
    setting: Setting, scene: Scene, subject: Surface, cameras: Cameras, poses: Float[np.ndarray, "views 4 4"]
) -> Iterator[Photo]:
    """The photos of a still object."""
    clutter = [object_surface(replace(scene, shape=shape, resolution=96)) for shape in setting.clutter]
    room = mi.load_dict(
        {
            "type": "scene",
            "integrator": {
                "type": "aov",
                "aovs": "albedo:albedo,normal:sh_normal",
                "colour": {"type": "path", "max_depth": 6},
            },
            "light": {
                "type": "envmap",
                "filename": str(LIGHT_MAPS / f"{setting.light_map}.exr"),
                "to_world": mi.ScalarTransform4f().rotate([1, 0, 0], 90),  # its up is Y
            },
            "table": _table(*setting.table),
            "subject": _mesh(subject, setting.finish),
            **{f"clutter_{index}": _mesh(thing, {"roughness": 0.5}) for index, thing in enumerate(clutter)},
        }
    )
    world, random = join(subject, *clutter), np.random.default_rng(scene.seed)
    for view in range(len(cameras)):
        camera = cameras.select([view])
        layers = np.array(mi.render(room, sensor=_sensor(camera), seed=view))
        colour, albedo, normal = (np.ascontiguousarray(layer) for layer in np.split(layers, 3, axis=2))
        linear = mitsuba_oidn.denoise(
            colour, albedo.clip(0, 1), normal, hdr=True, quality=mitsuba_oidn.Quality.Balanced
        )
        if view == 0:
            gain = setting.brightness / np.minimum(linear, np.percentile(linear, 90)).mean()
        finer = camera.resized(3)
        raster = rasterise(finer, world.vertices, world.faces)
        yield labelled(develop(gain * linear, scene, random), finer, raster, subject)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(SETTINGS), help=", ".join(SETTINGS))
    parser.add_argument("--views", type=int, default=30)
    arguments = parser.parse_args()
    mi.set_variant("llvm_ad_rgb")
    for name in arguments.names:
        setting = SETTINGS[name]
        scene = Scene(setting.shape, views=arguments.views, size=(640, 480), elevations=(10, 65), distance=4.5)
        scene = replace(scene, exposure=0.04, resolution=256)
        write_scene(scene, arguments.folder / name, partial(trace_photos, setting), ".jpg")


if __name__ == "__main__":
    main()
