"""Telling photos from the other pictures that lie beside them."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np

from recon.capture.photos import inspect_photo, read_pixels
from recon.capture.settings import MOST_PHOTOS
from recon.errors import InputError

_MASK_MARK = re.compile(r"(^|[._ -])mask([._ -]|$)|\.(jpe?g|png|tiff?|heic)$")
_MAP_MARK = re.compile(r"[._ -](depth|disp|disparity|normals?|alpha|albedo|seg)([._ -]\d+)?$")
_GLANCE = (256, 256)


def without_masks(images: list[Path]) -> list[Path]:
    """The photos may be of a mask, and named so. A mask also bears a photo's name, or looks like one."""
    stems = [path.stem.casefold() for path in images]
    unmarked = {stem for stem in stems if not _MASK_MARK.search(stem)}
    return [
        path
        for path, stem in zip(images, stems, strict=True)
        if stem in unmarked
        or not (
            _MASK_MARK.sub("", stem) in unmarked or (path.is_file() and _is_two_toned(path, path.stat().st_mtime_ns))
        )
    ]


@lru_cache(MOST_PHOTOS)  # a case is listed several times
def _is_two_toned(path: Path, _changed: int) -> bool:
    try:
        grey = read_pixels(inspect_photo(path), _GLANCE, "L").astype(int)
    except InputError:  # as a photo it is refused by name
        return False
    margin = np.ptp(grey) / 8
    between = (grey > grey.min() + margin) & (grey < grey.max() - margin)
    # Only a mask's outline lies between its tones, however small the object is.
    return bool(between.sum() <= 0.3 * min((grey >= grey.max() - margin).sum(), (grey <= grey.min() + margin).sum()))


def without_maps(images: list[Path]) -> list[Path]:
    """Renderers write maps of depth and normals, such as r_0_depth_0001.png, beside each photo."""
    stems = {(path.parent, re.sub(r"[._ -](rgb|colou?r)$", "", path.stem.casefold())) for path in images}

    def is_map(path: Path) -> bool:
        owner, marks = _MAP_MARK.subn("", path.stem.casefold())
        return marks > 0 and (path.parent, owner) in stems

    return [path for path in images if not is_map(path)]


def textures_among(files: list[Path]) -> set[Path]:
    """The maps of a model that was exported into the folder."""
    libraries = [path for path in files if path.suffix == ".mtl"]
    return {path.with_name(f"{path.stem}_{kind}.png") for path in libraries for kind in ("colour", "normal")}
