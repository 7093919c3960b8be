"""NeuS and IDR: `world_mat_i` = K [R | t] up to scale and sign, and `scale_mat_0` from the unit sphere to the world."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from recon.capture.formats.parsing import parsing
from recon.capture.listing import child, list_photos
from recon.capture.views import Calibration, StatedCamera, pair_by_order
from recon.errors import InputError


def find(case: Path, name: str) -> Path | None:
    return case / name if (case / name).is_file() else child(case, name, "cameras.npz")


def read(case: Path, file: Path) -> Calibration:
    with parsing(file, "a NumPy archive of 4x4 world_mat_0, world_mat_1, ... and scale_mat_0"), np.load(file) as stored:
        count = sum(key.removeprefix("world_mat_").isdigit() for key in stored)
        cameras = [_camera(_matrix(stored, f"world_mat_{view}", file)) for view in range(max(count, 1))]
        to_world = np.vstack([_matrix(stored, "scale_mat_0", file), [0, 0, 0, 1]]) if "scale_mat_0" in stored else None
    if to_world is not None:
        stretches = np.linalg.svd(to_world[:3, :3], compute_uv=False)
        if stretches[2] < 0.999 * stretches[0] or np.linalg.det(to_world) < 0:
            raise InputError(f"{file}: scale_mat_0 does not map a sphere to a sphere. Give it one positive scale.")
    return replace(pair_by_order(file, cameras, list_photos(case)), to_world=to_world)


def _matrix(stored: np.lib.npyio.NpzFile, key: str, file: Path) -> np.ndarray:
    matrix = stored[key].astype(float)[:3].reshape(3, 4)
    if not np.isfinite(matrix).all():
        raise InputError(f"{file}: {key} holds a NaN or an infinity. Calibrate again.")
    if np.linalg.matrix_rank(matrix[:, :3]) < 3:
        raise InputError(f"{file}: {key} is singular. Calibrate again.")
    return matrix


def _camera(projection: np.ndarray) -> StatedCamera:
    left = projection[:, :3] * np.sign(np.linalg.det(projection[:, :3])) / np.linalg.norm(projection[2, :3])
    intrinsics, rotation = cv2.RQDecomp3x3(left)[1:3]
    signs = np.sign(np.diag(intrinsics))
    centre = -np.linalg.solve(projection[:, :3], projection[:, 3])
    return StatedCamera(intrinsics * signs, signs[:, None] * rotation, centre, upright=True)
