"""Poses for photos without cameras: SIFT features, matched here and mapped by COLMAP."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from recon.capture.develop import mapped
from recon.capture.formats.colmap import read_model
from recon.capture.listing import check_count, check_spelling, natural_key, short_names
from recon.capture.masks import Mask, Masks, find_masks
from recon.capture.photos import Photo, Size, in_parallel, inspect_photo, read_pixels, size_within, turned_size
from recon.capture.remembered import fingerprint, is_current, mark_current
from recon.capture.settings import FEWEST_PHOTOS, CaptureSettings
from recon.capture.views import Calibration, cameras_of
from recon.errors import InputError
from recon.geometry.bounds import focus
from recon.geometry.lens import turning
from recon.geometry.planes import plane_axes
from recon.placing.features import Features, Matches, detect, match_overlapping, without_still_background
from recon.placing.placement import estimate_up
from recon.posing.turned import contradictions, middle_witnesses, on_object

log = logging.getLogger(__name__)
_MEGAPIXELS, _FEATURES = 1.2, 4000
_WIDEST = 70  # degrees between two photos whose features can match
_MOST_CONTRADICTED = 0.04  # of the pairs of photos that show the object
_PARTNERS, _PAIRS = 6, 300  # for each photo, and more of them as far as there are fewer pairs than this


def pose_photos(case: Path, paths: list[Path], settings: CaptureSettings, cache: Path) -> Calibration:
    """Finds poses, unless `cache`/sparse/0 holds them. They are kept there as a COLMAP model with Z about up."""
    check_count(len(paths), case)
    paths, most = sorted(paths, key=natural_key), settings.max_posed_photos
    if len(paths) > most:
        log.warning("Using %d of the %d photos; dataset.max_posed_photos allows more.", most, len(paths))
        paths = [paths[index] for index in np.linspace(0, len(paths) - 1, most).round().astype(int)]
    named = short_names(paths)
    for name in named:
        check_spelling(name)
    photos = {name: inspect_photo(path) for name, path in named.items()}
    masks = find_masks(case, list(photos.values()), settings)
    folder, is_inverted = cache / "sparse" / "0", any(mask.inverted for mask in masks.values())
    key = fingerprint([*paths, *(mask.file.path for mask in masks.values())], is_inverted)
    if not is_current(folder, key):
        from recon.posing import mapping  # imports pycolmap, which calibrated cases are spared

        log.info("Finding the poses of %d photos.", len(paths))
        model = _largest_model(case, photos, masks)
        mapping.finish(model, photos)
        mark_current(folder, None)
        model.write(folder)
        cameras = cameras_of(read_model([folder], named.get, []).views)
        if (centre := focus(cameras)) is not None:
            up = estimate_up(cameras, centre, None)
            mapping.move(model, np.vstack([plane_axes(up), up]), centre)
            model.write(folder)
        mark_current(folder, key)
    return replace(read_model([folder], named.get, paths), is_found=True)


def _largest_model(case: Path, photos: dict[str, Photo], masks: Masks) -> Any:
    """With masks, the room is consulted only if the object's own features fail: it may have been turned over."""
    models = _models(photos, masks)
    if masks and sum(model.num_reg_images() for model in models[:2]) < 0.9 * len(photos):
        models += _models(photos, {})
    best = max(models, key=lambda model: model.num_reg_images(), default=None)
    posed = best.num_reg_images() if best else 0
    if posed < max(FEWEST_PHOTOS, 0.3 * len(photos)):
        raise InputError(
            f"Only {posed} of the {len(photos)} photos of {case} could be posed. They need sharp texture and "
            "steps of at most 20 degrees round the object: see docs/own-photos.md."
        )
    return best


def _models(photos: dict[str, Photo], masks: Masks) -> list[Any]:
    features = in_parallel(lambda photo: _features(photo, masks.get(photo.path)), photos.values())
    features = without_still_background(features, 1.0)
    sizes = [turned_size(size_within(photo.size, _MEGAPIXELS), photo.turns) for photo in photos.values()]
    models = _mapped(photos, sizes, features, matches := _matches(features))
    if masks or not models:
        return models
    witnesses = middle_witnesses(features, sizes, matches)
    failed = contradictions(models[0], list(photos), witnesses)
    if failed < max(3, _MOST_CONTRADICTED * len(witnesses)):
        return models
    features = in_parallel(lambda each: on_object(*each), zip(photos.values(), sizes, features, strict=True))
    own = _mapped(photos, sizes, features, _matches(features))
    if not own or own[0].num_reg_images() < 0.9 * models[0].num_reg_images():
        return models
    if 2 * contradictions(own[0], list(photos), witnesses) > failed:
        return models
    log.info("The object seems to have been moved or turned over, so the photos are posed by it alone.")
    return own


def _matches(features: list[Features]) -> dict[tuple[int, int], Matches]:
    in_sequence = {(view, view + step) for step in (1, 2) for view in range(len(features) - step)}
    return match_overlapping(features, max(_PARTNERS, _PAIRS // len(features)), in_sequence)


def _mapped(
    photos: dict[str, Photo], sizes: list[Size], features: list[Features], matches: dict[tuple[int, int], Matches]
) -> list[Any]:
    from recon.posing.mapping import map_photos

    models = map_photos(photos, sizes, features, matches)
    if not models or not _is_folded(_angles(models[0], photos), matches):
        return models
    log.info("Two sides of the object look alike, so the order of the photos decides which is which.")
    chain = map_photos(photos, sizes, features, {pair: matches[pair] for pair in matches if pair[1] - pair[0] <= 3})
    if not chain or chain[0].num_reg_images() < 0.9 * models[0].num_reg_images():
        return models
    angles = _angles(chain[0], photos)
    return map_photos(photos, sizes, features, {pair: matches[pair] for pair in matches if not angles[pair] > _WIDEST})


def _angles(model: Any, photos: dict[str, Photo]) -> Float[np.ndarray, "photos photos"]:
    """Between the directions in which the photos look, in degrees; NaN for a photo without a pose."""
    posed = {image.name: image.viewing_direction() for image in model.images.values() if image.has_pose}
    directions = np.array([posed.get(name, [np.nan] * 3) for name in photos])
    return np.degrees(np.arccos(np.clip(directions @ directions.T, -1, 1)))


def _is_folded(angles: Float[np.ndarray, "photos photos"], matches: dict[tuple[int, int], Matches]) -> bool:
    """Whether consecutive photos that match well were put far apart, as when a can's label repeats on its back."""
    counts = np.array([len(matches[view, view + 1]) for view in range(len(angles) - 1)])
    return bool(((np.diag(angles, 1) > _WIDEST) & (counts > max(40, 0.3 * np.median(counts)))).any())


def _features(photo: Photo, mask: Mask | None) -> Features:
    """Placed in the stored pixels, at the size at which they are found."""
    size = size_within(photo.size, _MEGAPIXELS)
    inside = cv2.erode((mask.read(size) > 127).view(np.uint8), np.ones((5, 5), np.uint8)) if mask else None
    features = detect(read_pixels(photo, size, "L"), _FEATURES, inside)
    return Features(mapped(turning(size, -photo.turns), features.pixels), features.descriptors)
