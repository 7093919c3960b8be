"""Middlebury: a count, then a line for each photo with its name, K, R and t."""

from pathlib import Path

import numpy as np

from recon.capture.formats.parsing import parsing
from recon.capture.listing import ImageFinder, entries, list_photos
from recon.capture.views import Calibration, StatedCamera, pair_by_name

_LAYOUT = "UTF-8 text: a count, then for each photo a line of its name and the 21 numbers of K, R and t"


def find(case: Path) -> Path | None:
    return next((path for path in entries(case) if path.name.lower().endswith("_par.txt")), None)


def read(case: Path, file: Path) -> Calibration:
    cameras = []
    with parsing(file, _LAYOUT):
        for number, line in enumerate(file.read_text("utf-8-sig").splitlines(), 1):
            if not (line := line.strip()) or line.isdigit() or line.startswith("#"):
                continue
            name, *fields = line.rsplit(maxsplit=21)
            if len(fields) != 21:
                raise ValueError(f"line {number} has {len(fields)} numbers")
            values = np.array(fields, float)
            intrinsics, rotation = values[:18].reshape(2, 3, 3)
            cameras.append((name.strip().strip('"'), StatedCamera(intrinsics, rotation, -values[18:] @ rotation)))
    return Calibration(file, pair_by_name(file, cameras, ImageFinder(case).find, list_photos(case)))
