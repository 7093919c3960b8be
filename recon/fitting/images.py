"""An image or a set of textures as a signal: a function from (u, v) to all their channels."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int, UInt8
from PIL import Image
from torch import Tensor

from recon.capture.deep import read_samples
from recon.capture.listing import IMAGE_SUFFIXES, entries
from recon.capture.photos import Photo, Size, inspect_photo, read_pixels, same_shape
from recon.errors import InputError
from recon.files import atomic_path
from recon.fitting.model import Domain, FittedModel
from recon.fitting.scores import Pixels, image_scores
from recon.kernels.mlp import Loss

log = logging.getLogger(__name__)

_UNREAD_MAPS = {".exr", ".hdr", ".dds", ".ktx", ".ktx2"}
MAP_SUFFIXES = IMAGE_SUFFIXES | {".tga"}
_PREVIEW = re.compile(r"(?<![a-z])(preview|thumb|thumbnail)s?\d*$", re.IGNORECASE)
_LEAST_SIDE, _MOST_MEGAPIXELS, _MOST_MAPS = 11, 25, 16
_SECONDS_A_PIXEL = 4e-6  # to decode, score and write one map


def _texture_files(folder: Path) -> list[Path]:
    files = [path for path in entries(folder) if not path.is_dir()]
    if unread := [path for path in files if path.suffix.lower() in _UNREAD_MAPS]:
        raise InputError(f"{unread[0]} is in a format that recon does not read. Save it as a PNG, or move it out.")
    paths = [path for path in files if path.suffix.lower() in MAP_SUFFIXES]
    if len(previews := [path for path in paths if _PREVIEW.search(path.stem)]) < len(paths):
        for path in previews:
            log.info("Leaving out %s, which is named as a preview.", path.name)
            paths.remove(path)
    if not 0 < len(paths) <= _MOST_MAPS:
        raise InputError(
            f"{folder} holds {len(paths)} images. Give a folder with the 1 to {_MOST_MAPS} maps of one material."
        )
    return paths


def _common_size(photos: list[Photo]) -> Size:
    largest = max(photos, key=lambda photo: math.prod(photo.size))
    shown = "{} x {}".format(*largest.size)
    if min(largest.size) < _LEAST_SIDE or math.prod(largest.size) > _MOST_MEGAPIXELS * 1e6:
        limits = f"at least {_LEAST_SIDE} pixels a side and at most {_MOST_MEGAPIXELS} megapixels"
        raise InputError(f"{largest.path} measures {shown}. Give {limits}.")
    for photo in photos:
        if not same_shape(photo.size, largest.size):
            raise InputError(
                f"{photo.path} measures {photo.size[0]} x {photo.size[1]}, another shape than the {shown} of "
                f"{largest.path.name}. The maps of a set cover the same surface: move it out, or crop it."
            )
        if photo.size != largest.size:
            message = "%s is enlarged to %s, the size of %s. If it is only a preview, move it out."
            log.warning(message, photo.path.name, shown, largest.path.name)
    return largest.size


def _read_map(photo: Photo, size: Size) -> UInt8[np.ndarray, "height width channels"]:
    """Grey takes one channel, and alpha one more unless it is opaque."""
    pixels = read_pixels(photo, size, "RGB", is_data=True)
    if photo.is_deep and read_samples(photo.path).dtype != np.uint16:
        raise InputError(
            f"{photo.path} holds floats, or signed or 32-bit integers, whose range is unknown. Save it as a PNG."
        )
    if (pixels == pixels[..., :1]).all():
        pixels = pixels[..., :1]
    if photo.has_alpha and (alpha := read_pixels(photo, size, "A")).min() < 255:
        return np.dstack([pixels, alpha])
    return pixels


class Images:
    loss: Loss = "l2"

    def __init__(self, source: Path) -> None:
        self.is_set = source.is_dir()
        photos = [inspect_photo(path) for path in (_texture_files(source) if self.is_set else [source])]
        self.size = _common_size(photos)
        stems = Counter(photo.path.stem.lower() for photo in photos)
        names = [photo.path.stem if stems[photo.path.stem.lower()] == 1 else photo.path.name for photo in photos]
        self.maps = {name: _read_map(photo, self.size) for name, photo in zip(names, photos, strict=True)}
        self.domain = Domain(self.size, {name: pixels.shape[2] for name, pixels in self.maps.items()})
        self.finishing_seconds = _SECONDS_A_PIXEL * math.prod(self.size) * len(self.maps)
        self._values = torch.from_numpy(np.dstack(list(self.maps.values()))).flatten(0, 1)

    def _centres(self, pixels: Int[Tensor, " n"]) -> Float[Tensor, "n 2"]:
        width, height = self.size
        rows = pixels // width
        return torch.stack([(pixels - rows * width + 0.5) * (2 / width) - 1, (rows + 0.5) * (2 / height) - 1], 1)

    def draw(self, count: int, generator: torch.Generator) -> tuple[Float[Tensor, "n 2"], Float[Tensor, "n outputs"]]:
        pixels = torch.randint(len(self._values), (count,), generator=generator, dtype=torch.int32)
        return self._centres(pixels), self._values.index_select(0, pixels) / 255

    def decode(self, model: FittedModel) -> Iterator[tuple[str, Pixels]]:
        values = model(self._centres(torch.arange(len(self._values)))).clamp_(0, 1).view(*self.size[::-1], -1)
        for name, own in zip(self.maps, values.split(list(self.domain.channels.values()), 2), strict=True):
            yield name, own.contiguous().numpy()

    def finish(self, model: FittedModel, folder: Path) -> dict[str, Any]:
        maps = {}
        for name, pixels in self.decode(model):
            maps[name] = image_scores(pixels, self.maps[name] / np.float32(255))
            with atomic_path(folder / (f"decoded/{name}.png" if self.is_set else "decoded.png")) as temporary:
                Image.fromarray(np.rint(pixels * 255).astype(np.uint8).squeeze()).save(temporary)
        by_metric = {metric: [scores[metric] for scores in maps.values()] for metric in maps[name]}
        means = {metric: None if None in own else fmean(np.array(own)) for metric, own in by_metric.items()}
        return {**means, "maps": maps} if self.is_set else means
