"""Depth and normals as input: casts them from a case's true surface, as a phone's sensor or a network would give them.

python -m benchmarks.priors CASE OUTPUT [--kind sensor] [--truth FILE]

OUTPUT becomes a copy of CASE with depth/ or normal/. The table is Z = 0, and lengths are millimetres.
"""

import argparse
import shutil
from pathlib import Path

import cv2
import numpy as np
import trimesh
from scipy import ndimage

from benchmarks.formats import views_of
from recon.capture.views import cameras_of
from recon.geometry.cameras import Cameras
from recon.geometry.depth_maps import ray_steps
from recon.geometry.vectors import unit
from recon.scenes.raster import rasterise

KINDS = {
    "sensor": "16-bit millimetres",
    "monocular": "inverse depth, each map stretched to 0..1, and normals",
    "normals": "normals alone",
    "wrong_scale": "the sensor's, 30% too large",
    "wrong_photo": "the sensor's and normals, each of the next photo",
    "noise": "the sensor's with 10 mm of white noise, and random normals",
}
WIDTH = 256
BLUR = 1.0  # the Gaussian's sigma in the maps' pixels, across edges too
ERROR_MM, ERROR_RADIANS = 2.0, 0.1  # root mean square
ERROR_SIGMA = 1 / 10  # of the maps' width
_FARTHEST = 3  # times the object's distance


def cast(camera: Cameras, truth: trimesh.Trimesh) -> tuple[np.ndarray, np.ndarray]:
    """The exact depth and the normals of the object and its table."""
    raster, steps = rasterise(camera, np.asarray(truth.vertices, np.float32), truth.faces), ray_steps(camera, 0)
    farthest = _FARTHEST * np.linalg.norm(camera.centres[0] - truth.centroid)
    table = np.minimum(camera.centres[0, 2] / np.maximum(-steps[..., 2], 1e-6), farthest)
    is_hit = raster.face >= 0
    depths = np.where(is_hit, 1 / np.maximum(raster.hit[..., 0], 1e-9), table)
    return depths, np.where(is_hit[..., None], truth.face_normals[raster.face], [0, 0, 1])


def _smooth_error(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    error = ndimage.gaussian_filter(random.normal(size=shape), ERROR_SIGMA * shape[1], mode="wrap", axes=(0, 1))
    return error / np.sqrt(np.square(error).mean())


def write_priors(case: Path, truth_file: Path, kind: str = "sensor", width: int = WIDTH) -> None:
    """Into the case."""
    stored, views, random = np.load(truth_file), views_of(case), np.random.default_rng(0)
    truth, cameras = trimesh.Trimesh(stored["vertices"], stored["faces"], process=False), cameras_of(views)
    for view, named in enumerate(views):
        camera = cameras.select([(view + (kind == "wrong_photo")) % len(views)])
        depths, normals = cast(camera.resized(width / camera.sizes[0, 0]), truth)
        depths = ndimage.gaussian_filter(depths, BLUR) + ERROR_MM * _smooth_error(depths.shape, random)
        normals = ndimage.gaussian_filter(normals, BLUR, axes=(0, 1)) + ERROR_RADIANS * _smooth_error(
            normals.shape, random
        )
        if kind == "noise":
            depths, normals = random.normal(depths, 10), random.normal(size=normals.shape)
        depth_file, normal_file = (case / name / f"{named.photo.path.stem}.png" for name in ("depth", "normal"))
        if kind == "monocular":
            depth_file.parent.mkdir(exist_ok=True)
            np.save(depth_file.with_suffix(".npy"), ((1 / depths - 1 / depths.max()) / np.ptp(1 / depths)).astype("f4"))
        elif kind != "normals":
            _write_png(depth_file, np.rint(depths * (1.3 if kind == "wrong_scale" else 1)).astype(np.uint16))
        if kind not in ("sensor", "wrong_scale"):
            opengl = unit(normals) @ camera.rotations[0].T * [1, -1, -1]
            _write_png(normal_file, np.rint((opengl[..., ::-1] + 1) * 127.5).astype(np.uint8))


def _write_png(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--kind", choices=KINDS, default="sensor", help="; ".join(map(": ".join, KINDS.items())).replace("%", "%%")
    )
    parser.add_argument("--truth", type=Path, help="(default: CASE/truth.npz)")
    flags = parser.parse_args()
    for path in filter(Path.is_file, flags.case.rglob("*")):
        (copy := flags.output / path.relative_to(flags.case)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    write_priors(flags.output, flags.truth or flags.case / "truth.npz", flags.kind)


if __name__ == "__main__":
    main()
