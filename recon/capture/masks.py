"""Finding each photo's mask, and reading it with the object white."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from recon.capture.listing import MASK_FOLDERS, child, entries, folded, images_in, natural_key, some_of
from recon.capture.photos import Photo, Size, evenly, in_parallel, inspect_photo, read_pixels, same_shape, turned_size
from recon.capture.settings import CaptureSettings
from recon.errors import InputError

log = logging.getLogger(__name__)
_SAMPLES, _SAMPLE_SIZE = 8, (96, 96)


@dataclass(frozen=True)
class Mask:
    file: Photo
    is_alpha: bool = False  # whether `file` is the photo itself
    inverted: bool = False

    def read(self, size: Size) -> UInt8[np.ndarray, "height width"]:
        pixels = read_pixels(self.file, size, "A") if self.file.has_alpha else None
        if pixels is None or (pixels.min() == 255 and not self.is_alpha):
            pixels = read_pixels(self.file, size, "L")
        if 0 < pixels.max() < 255:  # labels such as 0 and 1, or a colour on black
            pixels = cv2.convertScaleAbs(pixels, alpha=255 / pixels.max())
        return 255 - pixels if self.inverted else pixels


Masks = dict[Path, Mask]  # by their photos' paths; empty where a case has none


def find_masks(
    case: Path, photos: list[Photo], settings: CaptureSettings, named: dict[Path, Path] | None = None
) -> Masks:
    """A few photos may lack a mask."""
    if not settings.use_masks:
        return {}
    files = named or _mask_files(case, [photo.path for photo in photos])
    masks = {photo.path: Mask(aligned(files[photo.path], photo)) for photo in photos if photo.path in files}
    masks = masks or {photo.path: Mask(photo, is_alpha=True) for photo in photos if photo.has_alpha}
    if not masks or (not files and 2 * len(masks) < len(photos)):
        return {}
    some = evenly(list(masks.values()), _SAMPLES)
    samples = np.stack(in_parallel(lambda mask: mask.read(_SAMPLE_SIZE), some)) / 255
    if samples.min() > 0.5:
        if files:
            log.info("The masks are all white, so they are not used.")
        return {}
    if samples.max() < 0.5:
        raise InputError(
            f"Masks such as {some[0].file.path} are all black. Paint the object white, or pass --no_masks."
        )
    if 2 * len(masks) < len(photos):
        bare = some_of(photo.path.name for photo in photos if photo.path not in masks)
        raise InputError(f"{case} has no masks for {bare}. Add them, or pass --no_masks.")
    rim = np.concatenate([samples[:, [0, -1]], samples[:, :, [0, -1]].swapaxes(1, 2)]).mean()
    if settings.mask_object == "black" or (settings.mask_object == "auto" and rim > max(0.5, samples.mean())):
        log.info("The masks are read as black on the object.")
        return {photo: replace(mask, inverted=True) for photo, mask in masks.items()}
    return masks


def _mask_files(case: Path, photos: list[Path]) -> dict[Path, Path]:
    """Pairs by name; failing that by the number in the name; failing that by order."""
    folder = child(case, *MASK_FOLDERS)
    apart = [mask for inner in (folder, *entries(folder)) for mask in images_in(inner)]
    beside = {mask for inner in {photo.parent for photo in photos} for mask in images_in(inner)} - set(photos)
    by_name = {(mask.parent.name, folded(mask.stem)): mask for mask in (*beside, *apart)}
    named = {}
    for photo in photos:
        name, stem = folded(photo.name), folded(photo.stem)
        marked = [name, f"{name}.mask", f"{stem}.mask", f"{stem}_mask", f"{stem}-mask", f"mask_{stem}"]
        keys = [(inner, each) for inner in (photo.parent.name, folder.name if folder else "") for each in marked]
        keys += [(photo.parent.name, stem), (folder.name, stem)] if folder else []
        found = [by_name[key] for key in keys if key in by_name and (key[1] != stem or by_name[key] not in beside)]
        if found:
            named[photo] = found[0]
    if len(named) == len(photos) or not apart:
        return named
    by_number = {_number(mask): mask for mask in apart}
    numbers = {_number(photo) for photo in photos}
    if None not in numbers and len(numbers) == len(photos) and numbers <= set(by_number):
        return {photo: by_number[_number(photo)] for photo in photos}
    if len(apart) == len(photos):
        return dict(zip(photos, sorted(apart, key=None if photos == sorted(photos) else natural_key), strict=True))
    if not named:
        raise InputError(
            f"{folder} has {len(apart)} masks for {len(photos)} photos, and not under the photos' names. "
            "Give each photo one mask, or pass --no_masks."
        )
    return named


def _number(path: Path) -> int | None:
    numbers = re.findall(r"\d+", path.stem)
    return int(numbers[-1]) if numbers else None


def aligned(path: Path, photo: Photo) -> Photo:
    """A mask's header, with the turns that lay it over the upright photo: it may be drawn on the stored pixels."""
    mask = inspect_photo(path)
    colmaps = folded(path.stem) == folded(photo.path.name)
    for turns in (photo.turns, 0) if colmaps and not mask.turns else (0, photo.turns):
        if same_shape(turned_size(mask.size, turns), photo.size):
            return replace(mask, size=turned_size(mask.size, turns), turns=(mask.turns + turns) % 4)
    raise InputError(
        f"{path} is {mask.size[0]}x{mask.size[1]}, but {photo.path.name} is {photo.size[0]}x{photo.size[1]}. "
        "Give the mask its photo's shape."
    )
