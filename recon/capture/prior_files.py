"""Finding and decoding each photo's maps of depth and normals."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np
from jaxtyping import Float

from recon.capture import deep
from recon.capture.formats.parsing import parsing
from recon.capture.listing import IMAGE_SUFFIXES, child, entries, folded, some_of
from recon.capture.photos import inspect_photo
from recon.errors import InputError
from recon.geometry.photo_camera import MOST_MEGAPIXELS

log = logging.getLogger(__name__)

DEPTH_FOLDERS, NORMAL_FOLDERS = ("depth", "depths"), ("normal", "normals")
_SUFFIXES = {".npy", *IMAGE_SUFFIXES}
_MARK = re.compile(r"[._ -](rgb|colou?r|depth|disp|disparity|normals?|pred)$")
_SHORTEST_NORMAL = 0.5


@dataclass(frozen=True)
class PriorFiles:
    """By their photos' paths."""

    depths: dict[Path, Path] = field(default_factory=dict)
    normals: dict[Path, Path] = field(default_factory=dict)
    depth_unit_mm: float | None = None  # where the format states it


def named_files(case: Path, file: Path, names: dict[Path, str]) -> dict[Path, Path]:
    """The files that a camera file names for its photos, as far as they are there."""

    def found(name: str) -> Path | None:
        if (case / name).is_file():
            return case / name
        place: Path | None = case
        for part in PureWindowsPath(name.strip()).parts:
            place = place and child(place, part)
        return place

    files = {photo: found(name) for photo, name in names.items()}
    if lost := [names[photo] for photo, path in files.items() if path is None]:
        log.warning("The maps that %s names as %s are not there.", file, some_of(lost))
    return {photo: path for photo, path in files.items() if path}


def files_in(case: Path, folders: tuple[str, ...]) -> list[Path]:
    """What the first of these folders and its subfolders hold."""
    held = entries(child(case, *folders))
    return [path for each in held for path in (each, *entries(each)) if path.is_file()]


def without_priors(case: Path, images: list[Path]) -> list[Path]:
    maps = {*files_in(case, DEPTH_FOLDERS), *files_in(case, NORMAL_FOLDERS)}
    return [path for path in images if path not in maps] or images


def paired_files(case: Path, folders: tuple[str, ...], photos: list[Path]) -> dict[Path, Path]:
    """By name, or else by the number in the name. An array is preferred to a picture, which may only be its preview."""
    held = files_in(case, folders)
    maps = sorted(
        (path for path in held if path.suffix.lower() in _SUFFIXES), key=lambda path: path.suffix.lower() == ".npy"
    )

    def stem(path: Path) -> str:
        return _MARK.sub("", folded(path.stem))

    by_name = {key: path for path in maps for key in (stem(path), f"{folded(path.parent.name)}/{stem(path)}")}
    paired = {}
    for photo in photos:
        keys = [f"{folded(photo.parent.name)}/{stem(photo)}", folded(photo.name), stem(photo)]
        if key := next((key for key in keys if key in by_name), None):
            paired[photo] = by_name[key]
    if not paired and len(numbers := {_number(photo): photo for photo in photos}) == len(photos):
        paired = {numbers[number]: path for path in maps if (number := _number(path)) in numbers and number is not None}
    if held and not paired:
        log.warning(
            "Skipped %s: name each map like its photo, and save it as PNG, TIFF or .npy.", child(case, *folders)
        )
    return paired


def _number(path: Path) -> int | None:
    numbers = re.findall(r"\d+", path.stem)
    return int(numbers[-1]) if numbers else None


def _samples(path: Path) -> deep.Samples:
    with parsing(path, "an image, or a NumPy array of one"):
        if path.suffix.lower() != ".npy":
            inspect_photo(path)  # refuses what is too large to decode
            return deep.read_samples(path)
        array = np.load(path, mmap_mode="r").squeeze()
        array = np.moveaxis(array, 0, 2) if array.ndim == 3 and len(array) == 3 else array
        if array.ndim not in (2, 3) or array.dtype.kind not in "fiu" or not 0 < array.size <= 3e6 * MOST_MEGAPIXELS:
            raise ValueError(f"it holds {array.dtype} of the shape {array.shape}")
        return np.atleast_3d(np.array(array))


def read_depth(path: Path) -> tuple[Float[np.ndarray, "height width"], bool]:
    """The values, with NaN for zero; and whether they are integers of 16 bits or more, which sensors write."""
    samples = deep.colours_of(_samples(path))
    if (np.ptp(np.nan_to_num(samples), axis=2) > 0).any():
        raise InputError(f"{path} is coloured, like a preview of a depth map. Save the values themselves.")
    values = samples[..., 0].astype(np.float32)
    values[(values == 0) | np.isinf(values)] = np.nan
    return values, samples.dtype.kind != "f" and samples.itemsize > 1


def read_normals(path: Path) -> Float[np.ndarray, "height width 3"]:
    """Unit vectors, whether the file holds n or (n + 1) / 2. NaN where it is black or grey."""
    samples = deep.colours_of(_samples(path))
    if samples.shape[2] != 3:
        raise InputError(f"{path} does not have three channels. Save each normal's x, y and z as red, green and blue.")
    vectors = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
    if vectors.min() >= 0:
        white = max(deep.white_of(samples), 255) if samples.dtype.kind != "f" else deep.white_of(vectors)
        vectors = (vectors * (2 / white) - 1) * vectors.any(2, keepdims=True)
    lengths = np.linalg.norm(vectors, axis=2, keepdims=True)
    return vectors / np.where(lengths > _SHORTEST_NORMAL, lengths, np.float32(np.nan))
