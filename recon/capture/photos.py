"""Decoding photos and masks, always upright and in sRGB."""

import struct
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pi_heif
import tifffile
from jaxtyping import UInt8, UInt16
from PIL import ExifTags, Image
from threadpoolctl import ThreadpoolController

from recon.capture import deep
from recon.capture.colour import changes_colours, from_profile, from_signal, is_wide
from recon.errors import InputError
from recon.geometry.photo_camera import MOST_MEGAPIXELS

Size = tuple[int, int]  # width, height
_TURNS = {3: 2, 4: 2, 5: 3, 6: 3, 7: 1, 8: 1}  # by EXIF orientation; mirroring is never applied
# Undoes what Pillow does to a TIFF, since cameras refer to the stored pixels.
_TO_STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, IndexError, TypeError, struct.error)
_PART = 1 << 15  # rows
_MOST_THREADS = 16  # each may hold 150 MB
_LARGE_PIXELS, _LARGE_DECODES = 16e6, threading.Semaphore(6)  # only so many large photos fit in memory at once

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
    profile: bytes | None = field(default=None, repr=False)  # ICC
    is_deep: bool = False  # whether it has more than 8 bits a sample

    @property
    def stored_size(self) -> Size:
        return turned_size(self.size, self.turns)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except _DAMAGE as error:
        raise InputError(f"{path} is not a whole, readable image ({error}). Copy or save it again.") from error


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} is larger than the limit of {MOST_MEGAPIXELS} megapixels. Reduce it.")


def _tags(read_exif: Callable[[], Image.Exif]) -> tuple[int, str, float | None]:
    """EXIF's orientation, lens and 35 mm focal length, as far as they can be read: editors often damage them."""
    orientation, lens, focal, tags = 1, "", None, ExifTags.Base
    with suppress(*_DAMAGE):
        exif = read_exif()
        orientation = exif.get(tags.Orientation, 1)
        details = exif.get_ifd(ExifTags.IFD.Exif)
        focal = details.get(tags.FocalLengthIn35mmFilm)
        lens = f"{exif.get(tags.Model)} {details.get(tags.FocalLength)} {focal}"
    return orientation, lens, focal if isinstance(focal, int) and focal > 0 else None


def inspect_photo(path: Path) -> Photo:
    with _reading(path):
        photo = _inspect_deep_tiff(path) or _inspect_with_pillow(path)
    if photo.size[0] * photo.size[1] > MOST_MEGAPIXELS * 1e6:
        raise _too_large(path)
    return photo


def _inspect_deep_tiff(path: Path) -> Photo | None:
    if path.suffix.lower() not in deep.TIFF_SUFFIXES:
        return None
    with path.open("rb") as file:
        if file.read(2) not in (b"II", b"MM"):  # another format, misnamed
            return None
        file.seek(0)
        page = tifffile.TiffFile(file).pages.first
        if not deep.is_deep_tiff(page):
            return None

        def read_exif() -> Image.Exif:
            file.seek(0)
            (exif := Image.Exif()).load_from_fp(file)
            return exif

        profile, has_alpha = page.iccprofile, page.samplesperpixel in (2, 4)
        orientation, lens, focal = _tags(read_exif)
    turns = _TURNS.get(orientation, 0)
    size = turned_size((page.imagewidth, page.imagelength), turns)
    return Photo(path, size, turns, has_alpha, lens, focal, profile, is_deep=True)


def _inspect_with_pillow(path: Path) -> Photo:
    with Image.open(path) as image:
        orientation, lens, focal = _tags(lambda: Image.Image.getexif(image))  # PNG's own decodes the whole file
        # libheif turns HEIC upright by itself, and Pillow states a TIFF's upright size.
        turns = 0 if image.format == "HEIF" else _TURNS.get(orientation, 0)
        size = image.size if image.format == "TIFF" else turned_size(image.size, turns)
        layout = image.tile[0].args if image.format in ("PNG", "PPM") and image.tile else None
        is_deep = ";16" in str(layout) or layout == ("RGB", deep.WHITE)
        profile = image.info.get("icc_profile")
        return Photo(path, size, turns, image.has_transparency_data, lens, focal, profile, is_deep)


def read_pixels(photo: Photo, size: Size, bands: str, is_data: bool = False) -> UInt8[np.ndarray, "height width ..."]:
    """The upright photo at `size`, as sRGB ("RGB"), as grey ("L") or its alpha ("A").

    Data, such as a map of heights, keeps its values: no profile is applied, and no range is guessed.
    """
    size, profile = turned_size(size, photo.turns), None if is_data or bands != "RGB" else photo.profile
    profile = profile if profile and changes_colours(profile) else None
    with _reading(photo.path), _LARGE_DECODES if np.prod(photo.size) > _LARGE_PIXELS else nullcontext():
        if photo.is_deep:
            pixels = _resized(_deep_image(photo.path, bands, profile, is_data), size, bands)
        else:
            pixels = _shallow_pixels(photo.path, size, bands, profile)
    return np.ascontiguousarray(np.rot90(pixels, photo.turns))


def _deep_image(path: Path, bands: str, profile: bytes | None, is_data: bool) -> Image.Image:
    samples = deep.read_samples(path)
    colours = deep.colours_of(samples)
    if bands == "A":
        alpha = samples[..., -1] if samples.shape != colours.shape else np.ones(samples.shape[:2])
        grey = Image.fromarray(_to_bytes(deep.stretched(alpha, deep.white_of(alpha))))
        return Image.merge("LA", (grey, grey))
    colours = deep.stretched(colours, deep.WHITE if is_data else max(deep.white_of(colours), deep.series_white(path)))
    return Image.fromarray(from_profile(colours, profile) if profile and colours.shape[2] == 3 else _to_bytes(colours))


def _to_bytes(samples: UInt16[np.ndarray, "height width ..."]) -> UInt8[np.ndarray, "height width ..."]:
    return cv2.convertScaleAbs(samples, alpha=255 / deep.WHITE)


def _shallow_pixels(path: Path, size: Size, bands: str, profile: bytes | None) -> UInt8[np.ndarray, "height width ..."]:
    with Image.open(path) as opened:
        image: Image.Image = opened
        draft = image.draft(None, size)  # JPEG decodes at a half, a quarter or an eighth for less
        signal = image.info.get("nclx_profile") if bands == "RGB" else None
        if image.format == "TIFF" and (orientation := _tags(image.getexif)[0]) in _TO_STORED:
            image = image.transpose(_TO_STORED[orientation])
        if image.mode.startswith("I"):  # scaled to 16 bits by its decoder
            image = Image.fromarray(_to_bytes(np.asarray(image, np.float32)))
        pixels = _resized(image, size, bands, draft and draft[1])
    if signal and is_wide(*(codes := (signal["color_primaries"], signal["transfer_characteristics"]))):
        return from_signal(pixels / 255, *codes)
    return from_profile(pixels, profile) if profile else pixels


def _resized(image: Image.Image, size: Size, bands: str, box: Any = None) -> UInt8[np.ndarray, "height width ..."]:
    if bands == "A":
        image = image.convert("RGBA").getchannel("A")
    elif image.mode != bands:
        image = image.convert(bands)
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC, box=box, reducing_gap=3))


def evenly[Item](items: list[Item], most: int) -> list[Item]:
    """Every n-th item, so that there are at most `most`."""
    return items[:: -(-len(items) // most)]


def thread_count() -> int:
    return max(cv2.getNumThreads(), 1)


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], most: int = _MOST_THREADS
) -> list[Result]:
    """`map` on OpenCV's number of threads, or the `most` that memory allows. Each multiplies matrices by itself."""
    with _blas().limit(limits=1):
        if (threads := min(thread_count(), most)) == 1:
            return list(map(work, items))
        pool = ThreadPoolExecutor(threads)
        try:
            return list(pool.map(work, items))
        finally:
            pool.shutdown(cancel_futures=True)


def in_parts(work: Callable[..., np.ndarray], *rows: np.ndarray) -> np.ndarray:
    """`work(*rows)`, for work that takes each row by itself, in parts that stay in the threads' caches."""
    if len(rows[0]) <= _PART:
        return work(*rows)
    starts = range(0, len(rows[0]), _PART)
    return np.concatenate(in_parallel(lambda start: work(*(each[start : start + _PART] for each in rows)), starts))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
