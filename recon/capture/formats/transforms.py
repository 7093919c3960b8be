"""`transforms.json` of Blender's NeRF scenes, instant-ngp and nerfstudio: camera to world, with OpenGL's axes."""

import logging
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from recon.capture.formats.parsing import json_of, parsing
from recon.capture.formats.unread import warn_of_rivals
from recon.capture.listing import ImageFinder, check_count, child, entries, folded, list_photos, photos_in, some_of
from recon.capture.photos import Size, inspect_photo
from recon.capture.prior_files import PriorFiles, named_files
from recon.capture.views import Calibration, StatedCamera, pair_by_name
from recon.geometry.lens import POLYNOMIAL, Distortion, pinhole

log = logging.getLogger(__name__)
_LAYOUT = "JSON with fl_x or camera_angle_x, and frames that each have a file_path and a 4x4 transform_matrix"
_PERSPECTIVE = ("OPENCV", "FULL_OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL")
_FISHEYE = ("OPENCV_FISHEYE", "RADIAL_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "FISHEYE", "SIMPLE_FISHEYE")
_ALIASES = {"fx": "fl_x", "fy": "fl_y", "width": "w", "height": "h"}
_HELD_OUT = ("transforms_val.json", "transforms_test.json")


def find(case: Path) -> Path | None:
    return child(case, "transforms.json", "transforms_train.json") or next(iter(_files(case)), None)


def find_split(case: Path, split: str) -> Path | None:
    """Returns the file of a benchmark's split "val" or "test", if its training split is what `find` gives."""
    file = find(case)
    return child(case, f"transforms_{split}.json") if file and folded(file.name) == "transforms_train.json" else None


def listed(file: Path, split: str) -> list[str]:
    """Returns the paths that nerfstudio's `train_filenames`, `val_filenames` or `test_filenames` hold."""
    with parsing(file, _LAYOUT):
        return [path.strip() for path in json_of(file).get(f"{split}_filenames") or ()]


def _files(case: Path) -> list[Path]:
    return [path for path in entries(case) if re.fullmatch(r"transforms.*\.json", folded(path.name))]


def read(case: Path, file: Path) -> Calibration:
    finder, cameras, masks, frames = ImageFinder(case), [], {}, {}
    # The other splits of a benchmark are meant to be left out.
    splits = [find_split(case, split) for split in ("val", "test")]
    if file not in splits:
        is_split = folded(file.name) in _HELD_OUT
        warn_of_rivals(file, [path for path in _files(case) if is_split or folded(path.name) not in _HELD_OUT])
    with parsing(file, _LAYOUT):
        shared = json_of(file)
        check_count(len(shared["frames"]), file)
        for own in shared["frames"]:
            frame = _entries(shared) | _entries(own)
            photo = finder.find(frame["file_path"])
            if "w" in frame and "h" in frame:
                size = round(float(frame["w"])), round(float(frame["h"]))
            else:
                size = inspect_photo(photo).stored_size if photo else (1, 1)
            cameras.append((frame["file_path"], _camera(frame, size)))
            if photo and "mask_path" in frame:
                mask = Path(frame["mask_path"].replace("\\", "/"))
                masks[photo] = mask if mask.is_absolute() and mask.is_file() else finder.below(case, mask.parts)
            if photo:
                frames[photo] = frame
        priors = _priors(case, file, frames)
    if lost := [photo.name for photo, mask in masks.items() if mask is None]:
        log.warning("The masks that %s names for %s are not there.", file, some_of(lost))
    # A split's folder may hold the photos of the others.
    beside = photos_in(photo.parent) if photo and len(_files(case)) == 1 else []
    beside = beside if any(finder.find(name) for name, _ in cameras) else list_photos(case)
    views = pair_by_name(file, cameras, finder.find, beside)
    named_masks = {photo: mask for photo, mask in masks.items() if mask} or None
    return Calibration(file, views, named_masks=named_masks, priors=priors)


def _priors(case: Path, file: Path, frames: dict[Path, dict[str, Any]]) -> PriorFiles:
    """nerfstudio's depths are millimetres, whatever their files' type."""
    depths, normals = (
        named_files(case, file, {photo: frame[key] for photo, frame in frames.items() if frame.get(key)})
        for key in ("depth_file_path", "normal_file_path")
    )
    return PriorFiles(depths, normals, 1.0 if depths else None)


def _entries(part: dict[str, Any]) -> dict[str, Any]:
    stated = {key: value for key, value in part.items() if value is not None}
    return {name: stated[alias] for alias, name in _ALIASES.items() if alias in stated} | stated


def _camera(frame: dict[str, Any], size: Size) -> StatedCamera:
    focal_x, focal_y = _focal(frame, "x", size[0]), _focal(frame, "y", size[1])
    if focal_x is None and focal_y is None:
        raise KeyError("fl_x")
    centre = float(frame.get("cx", size[0] / 2)), float(frame.get("cy", size[1] / 2))
    intrinsics = pinhole(focal_x or focal_y or 0, focal_y or focal_x or 0, *centre)
    pose = np.array(frame["transform_matrix"], float).reshape(-1, 4)
    if pose[3:, :3].any() and not pose[:3, 3].any():  # written column by column
        pose = pose.T
    pose = pose[:3].reshape(3, 4)
    return StatedCamera(intrinsics, (pose[:, :3] * [1, -1, -1]).T, pose[:, 3], size, _distortion(frame))


def _focal(frame: dict[str, Any], axis: str, length: int) -> float | None:
    if f"fl_{axis}" in frame:
        return float(frame[f"fl_{axis}"])
    if (key := f"camera_angle_{axis}") in frame:
        if not 0 < (angle := float(frame[key])) < math.pi:
            raise ValueError(f"{key} is {angle:g}, which is no angle of view in radians")
        return length / 2 / math.tan(angle / 2)
    return None


def _distortion(frame: dict[str, Any]) -> Distortion | None:
    k1, k2, k3, k4, k5, k6, p1, p2 = (float(frame.get(key, 0)) for key in "k1 k2 k3 k4 k5 k6 p1 p2".split())  # noqa: SIM905
    if "distortion_params" in frame:
        k1, k2, k3, k4, p1, p2 = map(float, frame["distortion_params"])
    model = frame.get("camera_model", "OPENCV").upper()
    if model in _FISHEYE or frame.get("is_fisheye"):
        return Distortion("OPENCV_FISHEYE", (k1, k2, k3, k4))
    if model not in _PERSPECTIVE:
        raise ValueError(f"camera_model {model} is neither a perspective nor a fisheye camera")
    # OpenCV's k4 to k6 divide, but nerfstudio's k4 is the next term after k3.
    if k4 and not (k5 or k6 or model == "FULL_OPENCV"):
        return Distortion(POLYNOMIAL, (k1, k2, k3, k4, p1, p2))
    coefficients = k1, k2, p1, p2, k3, k4, k5 or 0, k6 or 0  # 0, not 0.0, as in the keys that runs have stored
    return Distortion("FULL_OPENCV", coefficients) if any(coefficients) else None
