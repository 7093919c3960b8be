"""Cameras as nerfstudio's `transforms.json`, and as a COLMAP model."""

import json
import logging
import struct
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from jaxtyping import Float, UInt8
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from recon.geometry.lens import POLYNOMIAL, Distortion
from recon.geometry.photo_camera import Camera
from recon.geometry.vectors import Points

log = logging.getLogger(__name__)

_COEFFICIENTS = {
    "OPENCV": ("k1", "k2", "p1", "p2"),
    "OPENCV_FISHEYE": ("k1", "k2", "k3", "k4"),
    "FULL_OPENCV": ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
    POLYNOMIAL: ("k1", "k2", "k3", "k4", "p1", "p2"),
}
_COLMAP_MODELS = {"PINHOLE": 1, "OPENCV": 4, "OPENCV_FISHEYE": 5, "FULL_OPENCV": 6}
_EXACT, _NOTICEABLE = 1e-7, 0.1  # radians; pixels
_POINT = np.dtype([("id", "<u8"), ("position", "<f8", 3), ("colour", "u1", 3), ("error", "<f8"), ("track", "<u8")])


def transforms_json(cameras: Sequence[Camera], points_file: str | None, held_out: Collection[str] = ()) -> bytes:
    """Each photo is named as images/NAME. Those that were `held_out` are listed as the val and test splits."""
    frames = []
    for camera in _stated(cameras, POLYNOMIAL):
        lens = camera.distortion
        pose = np.block([[camera.rotation.T * [1, -1, -1], camera.centre[:, None]], [np.zeros(3), 1]])
        frame = {"file_path": f"images/{camera.name}", "transform_matrix": pose.tolist()}
        frame |= zip(("w", "h", "fl_x", "fl_y", "cx", "cy"), (*camera.size, *_pinhole(camera)), strict=True)
        frame["camera_model"] = "OPENCV" if lens is None or lens.model == POLYNOMIAL else lens.model
        frames.append(frame | (dict(zip(_COEFFICIENTS[lens.model], lens.coefficients, strict=True)) if lens else {}))
    # nerfstudio reads the model only at the top.
    shared = {"camera_model": frames[0]["camera_model"]} | ({"ply_file_path": points_file} if points_file else {})
    tested = [f"images/{name}" for name in sorted(held_out)]
    trained = [frame["file_path"] for frame in frames if frame["file_path"] not in tested]
    splits = {"train_filenames": trained, "val_filenames": tested, "test_filenames": tested} if tested else {}
    return json.dumps(shared | splits | {"frames": frames}, indent=2).encode()


def colmap_model(cameras: Sequence[Camera], points: Points, colours: UInt8[np.ndarray, "points 3"]) -> dict[str, bytes]:
    """The files of a binary model, by name. No point has a track."""
    lenses: dict[bytes, int] = {}
    images = []
    for number, camera in enumerate(_stated(cameras, "FULL_OPENCV"), 1):
        lens = camera.distortion
        values = (*_pinhole(camera), *(lens.coefficients if lens else ()))
        model = _COLMAP_MODELS[lens.model if lens else "PINHOLE"]
        own = lenses.setdefault(struct.pack(f"<iQQ{len(values)}d", model, *camera.size, *values), len(lenses) + 1)
        pose = *Rotation.from_matrix(camera.rotation).as_quat(scalar_first=True), *(-camera.rotation @ camera.centre)
        name = str(camera.name).encode(errors="surrogateescape")
        images.append(struct.pack(f"<I7dI{len(name) + 1}sQ", number, *pose, own, name, 0))
    rows = np.zeros(len(points), _POINT)
    rows["id"], rows["position"], rows["colour"] = np.arange(len(points)) + 1, points, colours
    records = {
        "cameras.bin": [struct.pack("<I", number) + lens for lens, number in lenses.items()],
        "images.bin": images,
        "points3D.bin": [row.tobytes() for row in rows],
    }
    return {name: struct.pack("<Q", len(own)) + b"".join(own) for name, own in records.items()}


def _pinhole(camera: Camera) -> list[float]:
    """The focal lengths, and the principal point as measured from the photo's corner."""
    return [*np.diag(camera.intrinsics)[:2].tolist(), *(camera.intrinsics[:2, 2] + 0.5).tolist()]


def _stated(cameras: Sequence[Camera], richest: str) -> list[Camera]:
    """With lenses of the models that the file can state. No file states skew."""
    stated, misses = [], []
    for camera in cameras:
        lens, zoom, miss = None, 1.0, 0.0
        if camera.distortion is not None:
            corners = np.array([[0, 0, 1], [*camera.size, 1]]) @ np.linalg.inv(camera.intrinsics)[:2].T
            lens, zoom, miss = _restated(camera.distortion, tuple(corners.ravel().round(2)), richest)
        stated.append(replace(camera, intrinsics=camera.intrinsics * [zoom, zoom, 1], distortion=lens))
        focal, skew = camera.intrinsics[0, :2]
        misses.append(miss * focal + abs(skew) / focal * camera.size[1] / 2)
    if max(misses) > _NOTICEABLE:
        log.warning("The format cannot state these cameras' skew or lens: pixels are up to %.1f off.", max(misses))
    return stated


@lru_cache
def _restated(lens: Distortion, corners: tuple[float, ...], richest: str) -> tuple[Distortion, float, float]:
    """The simplest model that bends rays as `lens` does between two corners, or else the nearest.

    With it come its factor on the focal length, and its largest error.
    """
    seen = np.stack(np.meshgrid(*np.linspace(corners[:2], corners[2:], 15).T), -1).reshape(-1, 2)
    ideal = lens.remove(seen)
    ideal = ideal[np.isfinite(ideal).all(1)]
    seen = lens.apply(ideal)

    def fitted(model: str) -> tuple[Distortion, float, float]:
        def misses(values: Float[np.ndarray, " n"]) -> Float[np.ndarray, " m"]:
            return (Distortion(model, tuple(values[1:])).apply(ideal) * (1 + values[0]) - seen).ravel()

        found = least_squares(misses, np.zeros(1 + len(_COEFFICIENTS[model])), method="lm", xtol=1e-14, ftol=1e-14)
        growth, *coefficients = (found.x.round(10) + 0.0).tolist()
        return Distortion(model, tuple(coefficients)), 1 + growth, float(np.abs(found.fun).max())

    return min(map(fitted, ("OPENCV", "OPENCV_FISHEYE", richest)), key=lambda fit: max(fit[2], _EXACT))
