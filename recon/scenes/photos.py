"""Taking a scene's photos."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from recon.geometry.cameras import Cameras
from recon.scenes import stage
from recon.scenes.lighting import Illumination, ambient_light, lamp_light, vertex_colours
from recon.scenes.raster import Raster, rasterise, shade, unoccluded
from recon.scenes.scene import Scene
from recon.scenes.surface import Surface, join


@dataclass(frozen=True)
class Photo:
    image: UInt8[np.ndarray, "height width 3"]  # RGB
    mask: UInt8[np.ndarray, "height width"]  # the share of each pixel that the object covers
    sees: Bool[np.ndarray, " points"]  # which of the object's vertices it shows


def develop(
    linear: Float[np.ndarray, "height width 3"], scene: Scene, random: np.random.Generator
) -> UInt8[np.ndarray, "height width 3"]:
    gain = 1 + random.uniform(-scene.exposure, scene.exposure)
    levels = 255 * np.exp(np.log(np.maximum(linear * gain, 1e-6)) / 2.2)
    levels += scene.noise * random.standard_normal(linear.shape, np.float32)
    return np.clip(levels + 0.5, 0, 255).astype(np.uint8)


def labelled(image: UInt8[np.ndarray, "height width 3"], camera: Cameras, raster: Raster, subject: Surface) -> Photo:
    """An image with what it shows of the object, given a finer raster of a world whose first faces are the object's."""
    covered = ((raster.face >= 0) & (raster.face < len(subject.faces))).astype(np.uint8) * 255
    facing = np.einsum("nc,nc->n", camera.centres.astype(np.float32) - subject.vertices, subject.normals) > 0
    return Photo(
        image,
        cv2.resize(covered, image.shape[1::-1], interpolation=cv2.INTER_AREA),
        facing & unoccluded(camera, raster, subject.vertices, subject.normals),
    )


def take_photos(
    scene: Scene, subject: Surface, cameras: Cameras, poses: Float[np.ndarray, "views 4 4"]
) -> Iterator[Photo]:
    """The photos of `plan_photos`, each with four samples a pixel."""
    random = np.random.default_rng(scene.seed)
    turntable = scene.motion == "turntable"
    still = join(stage.table(-stage.PLATE_HEIGHT_MM if turntable else 0), stage.room())
    moving = subject
    if turntable:
        moving = join(subject, stage.plate(1.05 * np.linalg.norm(subject.vertices[:, :2], axis=1).max()))
    for view, pose in enumerate(poses):
        if view == 0 or not np.array_equal(pose, poses[view - 1]):
            caster = subject.moved(pose)
            world = join(moving.moved(pose), still)
            # The sky is alike all round, so turning about Z leaves the object's ambient light as it is.
            if view == 0 or not turntable:
                ambient = ambient_light(world, caster)
            illumination = Illumination(ambient, tuple(lamp_light(world, caster, lamp) for lamp in scene.light.lamps))
        camera = cameras.select([view]).resized(2)
        raster = rasterise(camera, world.vertices, world.faces)
        colours = vertex_colours(world, illumination, scene.light, scene.material.shininess, camera.centres[0], random)
        linear = shade(raster, world.faces, np.concatenate([*colours, world.grain], axis=1, dtype=np.float32))
        yield labelled(develop(linear, scene, random), camera, raster, caster)
