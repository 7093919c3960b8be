"""Middlebury: a count, then a line for each photo with its name, K, R and t."""

from pathlib import Path

import numpy as np

from recon.capture.formats.parsing import SEPARATOR, content_lines, numbers, parsing
from recon.capture.formats.unread import warn_of_rivals
from recon.capture.listing import ImageFinder, entries, list_photos
from recon.capture.views import Calibration, StatedCamera, pair_by_name

_LAYOUT = "text: a count, then for each photo a line of its name and the 21 numbers of K, R and t"


def _files(case: Path) -> list[Path]:
    return [path for path in entries(case) if path.name.lower().endswith("_par.txt")]


def find(case: Path) -> Path | None:
    return next(iter(_files(case)), None)


def read(case: Path, file: Path) -> Calibration:
    warn_of_rivals(file, _files(case))
    with parsing(file, _LAYOUT):
        cameras = [_camera(line, place) for place, line in content_lines(file) if not line.isdigit()]
    return Calibration(file, pair_by_name(file, cameras, ImageFinder(case).find, list_photos(case)))


def _camera(line: str, place: str) -> tuple[str, StatedCamera]:
    gaps = list(SEPARATOR.finditer(line))
    if len(gaps) < 21:
        raise ValueError(f"{place} has {len(gaps)} numbers")
    gap = gaps[-21]  # the name may hold others
    values = np.array(numbers(SEPARATOR.split(line[gap.end() :]), place))
    intrinsics, rotation = values[:18].reshape(2, 3, 3)
    return line[: gap.start()].strip('"'), StatedCamera(intrinsics, rotation, -values[18:] @ rotation)
