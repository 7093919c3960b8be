"""Images with more than 8 bits a sample, which Pillow cuts short or cannot open."""

import re
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import tifffile
from jaxtyping import Shaped, UInt16

TIFF_SUFFIXES = (".tif", ".tiff")
WHITE = 65535
_WHITES = (1, 255, 1023, 4095, 16383, WHITE)  # a sensor's 10, 12 or 14 bits are often stored unscaled
_COMPARED = 4  # of a series of photos
Samples = Shaped[np.ndarray, "height width channels"]  # grey or RGB, and then any alpha


def is_deep_tiff(page: tifffile.TiffPage) -> bool:
    return page.bitspersample > 8 and page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)


def read_samples(path: Path) -> Samples:
    """As they are stored, whatever the orientation tag says."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            samples = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
        return np.atleast_3d(np.nan_to_num(samples) if samples.dtype.kind == "f" else samples)
    decoded = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if decoded is None:
        raise ValueError("it is cut short or damaged")
    return decoded[..., None] if decoded.ndim == 2 else decoded[..., [2, 1, 0, 3][: decoded.shape[2]]]


def colours_of(samples: Samples) -> Samples:
    return samples[..., : 1 if samples.shape[2] < 3 else 3]


def stretched(samples: Samples, white: float) -> UInt16[np.ndarray, "height width channels"]:
    if samples.dtype == np.uint16 and white == WHITE:
        return samples
    return (samples.astype(np.float32) * (WHITE / white) + 0.5).clip(0, WHITE).astype(np.uint16)


def white_of(samples: Samples) -> float:
    """The top of the smallest usual range that holds the samples. Highlights may pass a float image's."""
    top = float(samples.max())
    if samples.dtype.kind == "f" and top > 1 and np.quantile(samples[samples > 0], 0.9) <= 4:
        return 1
    return next((white for white in _WHITES if top <= white), top)


def series_white(path: Path) -> float:
    """Of the files that are named like this one but for their numbers, so that a dark photo stays dark."""
    kind = re.sub(r"\d+", "0", path.name)
    series = sorted(other for other in path.parent.iterdir() if re.sub(r"\d+", "0", other.name) == kind)
    return max(_file_white(other, other.stat().st_mtime_ns) for other in series[:: -(-len(series) // _COMPARED)])


@lru_cache
def _file_white(path: Path, _changed: int) -> float:
    try:
        return white_of(colours_of(read_samples(path)))
    except OSError, ValueError, RuntimeError:  # it is named when its own turn comes
        return 1
