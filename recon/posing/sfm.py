"""Poses for photos without cameras: SIFT features, matched here and mapped by COLMAP."""

import logging
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from recon.capture.develop import mapped
from recon.capture.formats.colmap import cameras_in, read_model
from recon.capture.listing import check_count, check_spelling, natural_key, short_names
from recon.capture.masks import Mask, Masks, find_masks
from recon.capture.photos import (
    Photo,
    Size,
    in_parallel,
    inspect_photo,
    read_pixels,
    size_within,
    thread_count,
    turned_size,
)
from recon.capture.remembered import fingerprint, is_current, mark_current
from recon.capture.settings import FEWEST_PHOTOS, CaptureSettings
from recon.capture.views import Calibration, StatedCamera, cameras_of
from recon.errors import InputError
from recon.files import copy_file
from recon.geometry.bounds import focus
from recon.geometry.lens import turning
from recon.geometry.planes import plane_axes
from recon.placing.features import (
    MOST_DETECTORS,
    Features,
    Matches,
    detect,
    match_overlapping,
    without_still_background,
)
from recon.placing.placement import estimate_up
from recon.posing import mapping
from recon.posing.apart import call_apart
from recon.posing.turned import contradictions, middle_witnesses, on_object

log = logging.getLogger(__name__)
_MEGAPIXELS, _FEATURES = 1.2, 4000  # of a photo
_SPARSE_PHOTOS, _LEAST_SHARE = 60, 0.625  # more photos overlap more, so each gets a share of those
_WIDEST = 70  # degrees between two photos whose features can match
_MOST_CONTRADICTED = 0.04  # of the pairs of photos that show the object
_PARTNERS, _PAIRS = 6, 300  # for each photo, and more of them as far as there are fewer pairs than this


class _Model(NamedTuple):
    folder: Path
    cameras: dict[str, StatedCamera]  # by the photo's name, for its stored pixels at the size of its features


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
        _require_colmap(case)
        log.info("Finding the poses of %d photos.", len(paths))
        with tempfile.TemporaryDirectory() as scratch:
            model = _largest_model(case, photos, masks, Path(scratch))
            _finish(model, photos)
            mark_current(folder, None)
            for file in model.folder.iterdir():
                copy_file(file, folder / file.name)
        mark_current(folder, key)
    return replace(read_model([folder], named.get, paths), is_found=True)


def _require_colmap(case: Path) -> None:
    if find_spec("pycolmap") is None:
        raise InputError(
            f"{case} has no cameras, and finding them needs pycolmap, which is not installed. It exists only for Linux "
            "and Windows on x86-64, and Macs with Apple silicon. Elsewhere, pose the photos with the COLMAP program "
            "and put its model in sparse/0 beside them."
        )


def _finish(model: _Model, photos: dict[str, Photo]) -> None:
    cameras = cameras_of(read_model([model.folder], {name: each.path for name, each in photos.items()}.get, []).views)
    turn, origin = np.eye(3), np.zeros(3)
    if (centre := focus(cameras)) is not None:
        up = estimate_up(cameras, centre, None)
        turn, origin = np.vstack([plane_axes(up), up]), centre
    sizes = {name: photo.stored_size for name, photo in photos.items()}
    call_apart(mapping.finish, model.folder, sizes, turn, origin, thread_count())


def _largest_model(case: Path, photos: dict[str, Photo], masks: Masks, scratch: Path) -> _Model:
    """With masks, the room is consulted only if the object's own features fail: it may have been turned over."""
    models = _models(photos, masks, scratch)
    if masks and sum(len(model.cameras) for model in models[:2]) < 0.9 * len(photos):
        models += _models(photos, {}, scratch)
    posed = max((len(model.cameras) for model in models), default=0)
    if posed < max(FEWEST_PHOTOS, 0.3 * len(photos)):
        raise InputError(
            f"Only {posed} of the {len(photos)} photos of {case} could be posed. They need sharp texture and "
            "steps of at most 20 degrees round the object: see docs/own-photos.md."
        )
    return max(models, key=lambda model: len(model.cameras))


def _models(photos: dict[str, Photo], masks: Masks, scratch: Path) -> list[_Model]:
    megapixels = _MEGAPIXELS * float(np.clip(_SPARSE_PHOTOS / len(photos), _LEAST_SHARE, 1))
    features = in_parallel(
        lambda each: _features(each, masks.get(each.path), megapixels), photos.values(), MOST_DETECTORS
    )
    features = without_still_background(features, 1.0)
    sizes = [turned_size(size_within(photo.size, megapixels), photo.turns) for photo in photos.values()]
    models = _mapped(photos, sizes, features, matches := _matches(features), scratch)
    if masks or not models:
        return models
    witnesses = middle_witnesses(features, sizes, matches)
    failed = contradictions(models[0].cameras, list(photos), witnesses)
    if failed < max(3, _MOST_CONTRADICTED * len(witnesses)):
        return models
    features = in_parallel(lambda each: on_object(*each), zip(photos.values(), sizes, features, strict=True))
    own = _mapped(photos, sizes, features, _matches(features), scratch)
    if not own or len(own[0].cameras) < 0.9 * len(models[0].cameras):
        return models
    if 2 * contradictions(own[0].cameras, list(photos), witnesses) > failed:
        return models
    log.info("The object seems to have been moved or turned over, so the photos are posed by it alone.")
    return own


def _matches(features: list[Features]) -> dict[tuple[int, int], Matches]:
    in_sequence = {(view, view + step) for step in (1, 2) for view in range(len(features) - step)}
    return match_overlapping(features, max(_PARTNERS, _PAIRS // len(features)), in_sequence)


def _mapped(
    photos: dict[str, Photo],
    sizes: list[Size],
    features: list[Features],
    matches: dict[tuple[int, int], Matches],
    scratch: Path,
) -> list[_Model]:
    """Largest first. Photos of one size, camera and zoom share their intrinsics."""
    sightings = [
        mapping.Sighting(name, (photo.stored_size, photo.lens), photo.focal_35mm, size, own.pixels)
        for (name, photo), size, own in zip(photos.items(), sizes, features, strict=True)
    ]

    def models_of(pairs: list[tuple[int, int]]) -> list[_Model]:
        folder, chosen = Path(tempfile.mkdtemp(dir=scratch)), {pair: matches[pair] for pair in pairs}
        call_apart(mapping.map_photos, sightings, chosen, FEWEST_PHOTOS, thread_count(), folder)
        found = [_Model(path, dict(cameras_in(path))) for path in sorted(folder.iterdir()) if path.is_dir()]
        return sorted(found, key=lambda model: -len(model.cameras))

    models = models_of(list(matches))
    if not models or not _is_folded(_angles(models[0], photos), matches):
        return models
    log.info("Two sides of the object look alike, so the order of the photos decides which is which.")
    chain = models_of([pair for pair in matches if pair[1] - pair[0] <= 3])
    if not chain or len(chain[0].cameras) < 0.9 * len(models[0].cameras):
        return models
    angles = _angles(chain[0], photos)
    return models_of([pair for pair in matches if not angles[pair] > _WIDEST])


def _angles(model: _Model, photos: dict[str, Photo]) -> Float[np.ndarray, "photos photos"]:
    """Between the directions in which the photos look, in degrees; NaN for a photo without a pose."""
    posed = {name: camera.rotation[2] for name, camera in model.cameras.items()}
    directions = np.array([posed.get(name, [np.nan] * 3) for name in photos])
    return np.degrees(np.arccos(np.clip(directions @ directions.T, -1, 1)))


def _is_folded(angles: Float[np.ndarray, "photos photos"], matches: dict[tuple[int, int], Matches]) -> bool:
    """Whether consecutive photos that match well were put far apart, as when a can's label repeats on its back."""
    counts = np.array([len(matches[view, view + 1]) for view in range(len(angles) - 1)])
    return bool(((np.diag(angles, 1) > _WIDEST) & (counts > max(40, 0.3 * np.median(counts)))).any())


def _features(photo: Photo, mask: Mask | None, megapixels: float) -> Features:
    """Placed in the stored pixels, at the size at which they are found."""
    size = size_within(photo.size, megapixels)
    inside = cv2.erode((mask.read(size) > 127).view(np.uint8), np.ones((5, 5), np.uint8)) if mask else None
    features = detect(read_pixels(photo, size, "L"), round(_FEATURES * megapixels / _MEGAPIXELS), inside)
    return Features(mapped(turning(size, -photo.turns), features.pixels), features.descriptors)
