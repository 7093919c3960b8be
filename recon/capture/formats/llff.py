"""LLFF: a row of 17 for each photo, whose first 15 are columns of down, right, back, position and (h, w, focal)."""

from pathlib import Path

import numpy as np

from recon.capture.formats.parsing import parsing
from recon.capture.listing import child, list_photos
from recon.capture.views import Calibration, StatedCamera, pair_by_order
from recon.geometry.lens import pinhole


def find(case: Path) -> Path | None:
    return child(case, "poses_bounds.npy")


def read(case: Path, file: Path) -> Calibration:
    cameras = []
    with parsing(file, "a NumPy array with a row of 17 numbers for each photo"):
        for row in np.load(file).astype(float):
            down, right, back, centre, (height, width, focal) = row[:-2].reshape(3, 5).T
            intrinsics, size = pinhole(focal, focal, width / 2, height / 2), (round(width), round(height))
            cameras.append(StatedCamera(intrinsics, np.stack([right, down, -back]), centre, size))
    return pair_by_order(file, cameras, list_photos(case))
