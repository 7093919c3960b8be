"""SDFStudio's `meta_data.json`: camera to world with OpenCV's axes, in a box that `worldtogt` takes to the world."""

from pathlib import Path
from typing import Any

import numpy as np

from recon.capture.formats.parsing import json_of, parsing
from recon.capture.listing import ImageFinder, check_count, child
from recon.capture.prior_files import PriorFiles, named_files
from recon.capture.views import Calibration, StatedCamera, pair_by_name
from recon.geometry.lens import pinhole

_LAYOUT = "SDFStudio's JSON, with width, height, and frames that each have an rgb_path, camtoworld and intrinsics"


def find(case: Path) -> Path | None:
    """Other programs use the name too."""
    file = child(case, "meta_data.json")
    return file if file and file.is_file() and b"camtoworld" in file.read_bytes().replace(b"\0", b"") else None


def read(case: Path, file: Path) -> Calibration:
    finder = ImageFinder(case)
    with parsing(file, _LAYOUT):
        meta = json_of(file)
        check_count(len(meta["frames"]), file)
        to_world = np.array(meta.get("worldtogt") or np.eye(4), float).reshape(4, 4)
        if not 0 < (scale := float(np.cbrt(np.linalg.det(to_world[:3, :3])))) < np.inf:
            raise ValueError("worldtogt is singular or mirrored")
        size = round(float(meta["width"])), round(float(meta["height"]))
        cameras = [(frame["rgb_path"], _camera(frame, size, to_world, scale)) for frame in meta["frames"]]
        frames = {photo: frame for frame in meta["frames"] if (photo := finder.find(frame["rgb_path"]))}

        def named(key: str) -> dict[Path, Path]:
            return named_files(case, file, {photo: frame[key] for photo, frame in frames.items() if frame.get(key)})

        # Its converter scales a sensor's metres with the cameras.
        sensed, masks = named("sensor_depth_path"), named("foreground_mask")
        priors = PriorFiles(
            sensed or named("mono_depth_path"), named("mono_normal_path"), 1000 * scale if sensed else None
        )
    views = pair_by_name(file, cameras, finder.find, list(frames))
    # A converted capture's box holds its cameras. Only the published objects' is their bounds.
    is_object = all(np.linalg.norm(view.centre - to_world[:3, 3]) > 1.5 * scale for view in views)
    return Calibration(file, views, to_world=to_world if is_object else None, named_masks=masks or None, priors=priors)


def _camera(frame: dict[str, Any], size: tuple[int, int], to_world: np.ndarray, scale: float) -> StatedCamera:
    pose = to_world @ np.array(frame["camtoworld"], float).reshape(4, 4)
    matrix = np.array(frame["intrinsics"], float)
    intrinsics = pinhole(matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2])
    return StatedCamera(intrinsics, pose[:3, :3].T / scale, pose[:3, 3], size)
