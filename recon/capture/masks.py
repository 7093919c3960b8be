"""Finding each photo's mask, and reading it with the object white."""

import logging
import re
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8

from recon.capture.listing import MASK_FOLDERS, child, entries, folded, images_in, natural_key
from recon.capture.photos import Photo, Size, evenly, in_parallel, inspect_photo, read_pixels, same_shape, turned_size
from recon.capture.settings import CaptureSettings
from recon.errors import InputError

log = logging.getLogger(__name__)
_SAMPLES, _SAMPLE_SIZE, _COPY_SIZE = 8, (96, 96), (256, 256)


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


def find_masks(case: Path, photos: list[Photo], settings: CaptureSettings) -> Masks:
    """Those that may outline the object. Some photos may lack one."""
    return outlining(stored_masks(case, photos, settings), len(photos), settings)


def stored_masks(
    case: Path, photos: list[Photo], settings: CaptureSettings, named: dict[Path, Path] | None = None
) -> Masks:
    """The mask files, or else the photos' alpha channels, whatever they mean."""
    if not settings.use_masks:
        return {}
    copies: set[Path] = set()
    while files := _mask_files(case, [photo.path for photo in photos], copies) if copies or not named else named:
        pairs = [(photo, Mask(aligned(files[photo.path], photo))) for photo in photos if photo.path in files]
        if not pairs or not all(_shows_the_photo(*pair) for pair in evenly(pairs, 3)):
            return {photo.path: mask for photo, mask in pairs}
        log.info("Pictures such as %s are copies of the photos, not masks.", pairs[0][1].file.path.name)
        copies |= set(files.values())
    return {photo.path: Mask(photo, is_alpha=True) for photo in photos if photo.has_alpha}


def _shows_the_photo(photo: Photo, mask: Mask) -> bool:
    """A mask has grey only along its outline."""
    pixels = mask.read(_COPY_SIZE)
    grey = cv2.erode(cv2.inRange(pixels, np.array(8), np.array(247)), np.ones((3, 3), np.uint8)) > 0
    if grey.mean() < 0.005 or pixels[grey].std() < 2:
        return False
    own = read_pixels(photo, _COPY_SIZE, "L")[grey]
    return bool(own.std() > 0 and np.corrcoef(own, pixels[grey])[0, 1] > 0.9)


def outlining(masks: Masks, photos: int, settings: CaptureSettings) -> Masks:
    """With the likelier object white. Empty if they are too white to outline one in so many photos."""
    if not masks:
        return {}
    some, is_few = evenly(list(masks.values()), _SAMPLES), 2 * len(masks) < photos
    samples = np.stack(in_parallel(lambda mask: mask.read(_SAMPLE_SIZE), some)) / 255
    if samples.min() > 0.5 or (is_few and (some[0].is_alpha or samples.mean() > 0.5)):
        return {}
    if samples.max() < 0.5:
        raise InputError(
            f"Masks such as {some[0].file.path} are all black. Paint the object white, or pass --no_masks."
        )
    rim = np.concatenate([samples[:, [0, -1]], samples[:, :, [0, -1]].swapaxes(1, 2)]).mean()
    if settings.mask_object == "black" or (settings.mask_object == "auto" and rim > max(0.5, samples.mean())):
        return negatives(masks)
    return masks


def negatives(masks: Masks) -> Masks:
    return {photo: replace(mask, inverted=not mask.inverted) for photo, mask in masks.items()}


def with_black(masks: Masks) -> Masks:
    """Those that are not all white. Opaque photos are common, so a few speak for all."""

    def has_black(mask: Mask) -> bool:
        return bool(mask.read(_COPY_SIZE).min() < 240)

    if not masks or not any(not mask.is_alpha or has_black(mask) for mask in evenly(list(masks.values()), 3)):
        return {}
    return dict(compress(masks.items(), in_parallel(has_black, masks.values())))


def dynamic_masks(photos: list[Photo]) -> Masks:
    """instant-ngp's, which are white on what moved."""
    files = {photo: photo.path.with_name(f"dynamic_mask_{photo.path.stem}.png") for photo in photos}
    return {photo.path: Mask(aligned(file, photo)) for photo, file in files.items() if file.is_file()}


def _mask_files(case: Path, photos: list[Path], copies: set[Path]) -> dict[Path, Path]:
    """Pairs by name; failing that by the number in the name; failing that by order."""
    folder = child(case, *MASK_FOLDERS)
    apart = [mask for inner in (folder, *entries(folder)) for mask in images_in(inner) if mask not in copies]
    beside = {mask for inner in {photo.parent for photo in photos} for mask in images_in(inner)} - set(photos) - copies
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
