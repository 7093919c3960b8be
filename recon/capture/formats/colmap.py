"""COLMAP's binary and text models. Only the cameras and the images are read.

pycolmap's reader needs the points too, takes text only exactly as it writes it, and runs past the end of a cut file.
"""

import re
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from recon.capture.formats.parsing import SEPARATOR, content_lines, numbers, parsing
from recon.capture.listing import ImageFinder, child, entries, list_photos
from recon.capture.views import Calibration, StatedCamera, pair_by_name
from recon.errors import InputError
from recon.geometry.lens import Distortion, pinhole
from recon.geometry.lens_models import MODELS

_CAMERAS = "COLMAP's cameras: for each, CAMERA_ID MODEL WIDTH HEIGHT PARAMS"
_IMAGES = "COLMAP's images: for each, IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME"
_POINT_BYTES = 24
_NO_NUMBER = re.compile(r"[^-+.,;eE\d\s]")
_Image = tuple[str, int, list[float]]  # its name, its camera's ID, and the quaternion and translation


class _Lens(NamedTuple):
    model: str
    size: tuple[int, int]
    parameters: Sequence[float]


def find(case: Path) -> Path | None:
    """The folder that holds the model, or several numbered ones."""
    roots = filter(None, (child(case, "colmap"), case))
    places = (*(child(root, "sparse", "colmap_sparse", "colmap_text") for root in roots), case)
    return next((place for place in places if place and _models(place, nested=place != case)), None)


def _models(place: Path, nested: bool) -> list[Path]:
    return [folder for folder in [place, *entries(place) * nested] if child(folder, "cameras.bin", "cameras.txt")]


def read(case: Path, place: Path) -> Calibration:
    return read_model(_models(place, nested=place != case), ImageFinder(case).find, list_photos(case))


def read_model(folders: list[Path], find_photo: Callable[[str], Path | None], photos: list[Path]) -> Calibration:
    """Reads whichever of the models poses most photos."""
    models = {folder: cameras_in(folder) for folder in folders}
    best = max(models, key=lambda folder: len(models[folder]))
    return Calibration(best, pair_by_name(best, models[best], find_photo, photos))


def cameras_in(folder: Path) -> list[tuple[str, StatedCamera]]:
    """Of one model, each after its photo's name."""
    with parsing(file := _file(folder, "cameras"), _CAMERAS):
        lenses = dict((_binary_lenses if file.suffix.lower() == ".bin" else _text_lenses)(file))
    with parsing(file := _file(folder, "images"), _IMAGES):
        images = list((_binary_images if file.suffix.lower() == ".bin" else _text_images)(file))
        for name, lens, _ in images:
            if lens not in lenses:
                raise ValueError(f"{name} has the camera {lens}, which the model's cameras do not list")
        return [(name, _camera(name, lenses[lens], pose)) for name, lens, pose in images]


def _file(folder: Path, stem: str) -> Path:
    if not (file := child(folder, f"{stem}.bin", f"{stem}.txt")):
        raise InputError(f"{folder} holds no {stem}.bin or {stem}.txt. Copy the whole COLMAP model.")
    return file


def _model(stated: str | int) -> tuple[str, int]:
    """Its name, and how many parameters it has."""
    for name, model in MODELS.items():
        if model.number is not None and stated in (name, model.number):
            return name, len(model.parameters.split())
    raise ValueError(f"{stated} is not one of COLMAP's camera models")


def _text_lenses(file: Path) -> Iterator[tuple[int, _Lens]]:
    for place, line in content_lines(file):
        if len(fields := SEPARATOR.split(line.partition("#")[0].strip())) < 2:
            raise ValueError(f"{place} has only one field")
        identifier, model, *fields = fields
        (name, count), values = _model(model.upper()), numbers([identifier, *fields], place)
        if len(values) != 3 + count:
            raise ValueError(f"{place} should give a {model} camera's width, height, {MODELS[name].parameters}")
        yield int(values[0]), _Lens(name, (round(values[1]), round(values[2])), values[3:])


def _text_images(file: Path) -> Iterator[_Image]:
    """The line of points that should follow each image, even if empty, is often left out."""
    for place, line in content_lines(file):
        if not _NO_NUMBER.search(line) and len(line.split()) % 3 == 0:  # X Y POINT3D_ID for each point
            continue
        if len(fields := SEPARATOR.split(line, maxsplit=9)) != 10:
            raise ValueError(f"{place} has {len(fields)} fields")
        *pose, lens = numbers(fields[1:9], place)
        yield fields[9].strip('"'), int(lens), pose


class _Records:
    def __init__(self, file: Path) -> None:
        self._name, self._content, self._at = file.name, file.read_bytes(), 0

    def skip(self, length: int) -> bytes:
        if not 0 <= length <= len(self._content) - self._at:
            raise ValueError(f"{self._name} is cut short or damaged")
        self._at += length
        return self._content[self._at - length : self._at]

    def take(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.skip(struct.calcsize(layout)))

    def text(self) -> str:
        length = self._content.find(0, self._at) - self._at
        return self.skip(length + 1 if length >= 0 else -1)[:-1].decode(errors="surrogateescape")


def _binary_lenses(file: Path) -> Iterator[tuple[int, _Lens]]:
    records = _Records(file)
    for _ in range(*records.take("<Q")):
        identifier, model, width, height = records.take("<IiQQ")
        name, count = _model(model)
        yield identifier, _Lens(name, (width, height), records.take(f"<{count}d"))


def _binary_images(file: Path) -> Iterator[_Image]:
    records = _Records(file)
    for _ in range(*records.take("<Q")):
        _, *pose, lens = records.take("<I7dI")
        yield records.text(), lens, pose
        records.skip(_POINT_BYTES * records.take("<Q")[0])


def _camera(name: str, lens: _Lens, pose: list[float]) -> StatedCamera:
    if lens.model == "EQUIRECTANGULAR":
        raise ValueError(f"{name} is a panorama, not a perspective or fisheye photo")
    model, values = MODELS[lens.model], list(map(float, lens.parameters))
    values = values if model.parameters.startswith("fx") else [values[0], *values]
    distortion = Distortion(lens.model, tuple(values[4:])) if any(values[4:]) or model.is_fisheye else None
    rotation = Rotation.from_quat(pose[:4], scalar_first=True).as_matrix()
    return StatedCamera(pinhole(*values[:4]), rotation, -np.array(pose[4:]) @ rotation, lens.size, distortion)
