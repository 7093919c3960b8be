"""Decoding photos and masks, always upright."""

import struct
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import pi_heif
from jaxtyping import UInt8
from PIL import ExifTags, Image

from recon.errors import InputError

MOST_MEGAPIXELS = 120
Size = tuple[int, int]  # width, height
_TURNS = {3: 2, 4: 2, 5: 3, 6: 3, 7: 1, 8: 1}  # by EXIF orientation; mirroring is never applied
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, TypeError, struct.error)
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

pi_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MOST_MEGAPIXELS is the limit


def turned_size(size: Size, turns: int) -> Size:
    return (size[1], size[0]) if turns % 2 else size


def same_shape(first: Size, second: Size) -> bool:
    """Whether one could be the other resized, allowing for rounding."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= 1.5 * max(*first, *second)


def size_within(size: Size, megapixels: float) -> Size:
    scale = min(1, (1e6 * megapixels / size[0] / size[1]) ** 0.5)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


@dataclass(frozen=True)
class Photo:
    """What an image file's header says."""

    path: Path
    size: Size  # when upright
    turns: int  # anticlockwise quarter turns from the stored pixels to upright
    has_alpha: bool
    lens: str  # alike for photos from one camera at one zoom
    focal_35mm: float | None

    @property
    def stored_size(self) -> Size:
        return turned_size(self.size, self.turns)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = InputError(f"{path} is larger than the limit of {MOST_MEGAPIXELS} megapixels. Reduce it.")
    try:
        with Image.open(path) as image:
            if image.width * image.height > MOST_MEGAPIXELS * 1e6:
                raise too_large
            yield image
    except Image.DecompressionBombError as error:
        raise too_large from error
    except _DAMAGE as error:
        raise InputError(f"{path} is not a whole, readable image ({error}). Copy or save it again.") from error


def _tags(image: Image.Image) -> tuple[int, str, float | None]:
    """EXIF's orientation, lens and 35 mm focal length, as far as they can be read: editors often damage them."""
    orientation, lens, focal, tags = 1, "", None, ExifTags.Base
    with suppress(*_DAMAGE):
        exif = Image.Image.getexif(image)  # PNG's own getexif decodes the whole file
        orientation = exif.get(tags.Orientation, 1)
        details = exif.get_ifd(ExifTags.IFD.Exif)
        focal = details.get(tags.FocalLengthIn35mmFilm)
        lens = f"{exif.get(tags.Model)} {details.get(tags.FocalLength)} {focal}"
    return orientation, lens, focal if isinstance(focal, int) and focal > 0 else None


def inspect_photo(path: Path) -> Photo:
    with _opened(path) as image:
        orientation, lens, focal = _tags(image)
        # Pillow turns TIFF upright by itself, and libheif HEIC.
        turns = 0 if image.format in ("TIFF", "HEIF") else _TURNS.get(orientation, 0)
        return Photo(path, turned_size(image.size, turns), turns, image.has_transparency_data, lens, focal)


def read_pixels(photo: Photo, size: Size, bands: str) -> UInt8[np.ndarray, "height width ..."]:
    """The upright photo at `size`, as "RGB", as grey ("L") or its alpha ("A")."""
    size = turned_size(size, photo.turns)
    with _opened(photo.path) as image:
        draft = image.draft(None, size)  # JPEG decodes at a half, a quarter or an eighth for less
        if image.mode.startswith("I"):
            image = Image.fromarray(cv2.convertScaleAbs(np.asarray(image, np.float32), alpha=1 / 257))
        if bands == "A":
            image = image.convert("RGBA").getchannel("A")
        elif image.mode != bands:
            image = image.convert(bands)
        if size != photo.stored_size:
            image = image.resize(size, Image.Resampling.BICUBIC, box=draft and draft[1], reducing_gap=3)
        return np.ascontiguousarray(np.rot90(np.asarray(image), photo.turns))


def evenly(items: list[_Item], most: int) -> list[_Item]:
    """Every n-th item, so that there are at most `most`."""
    return items[:: -(-len(items) // most)]


def thread_count() -> int:
    return max(cv2.getNumThreads(), 1)


def in_parallel(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`map` on OpenCV's number of threads, but few enough that full-size photos fit in memory."""
    pool = ThreadPoolExecutor(min(thread_count(), 6))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
