"""What each reader returns: photos with their cameras, before any pixel is decoded."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np
from jaxtyping import Float

from recon.capture.listing import check_count, natural_key, some_of
from recon.capture.masks import Mask
from recon.capture.photos import Photo, Size, inspect_photo, same_shape
from recon.capture.prior_files import PriorFiles
from recon.capture.strays import without_maps
from recon.errors import InputError
from recon.geometry.cameras import Cameras
from recon.geometry.lens import Distortion, Matrix, resizing, roll, turning

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StatedCamera:
    """A camera as its file states it, in the conventions of `Cameras`."""

    intrinsics: Matrix
    rotation: Matrix
    centre: Float[np.ndarray, " 3"]
    size: Size | None = None  # of the photo that was calibrated
    distortion: Distortion | None = None
    upright: bool = False  # whether the format's own tools apply EXIF's orientation


@dataclass(frozen=True)
class View:
    """A photo and the camera of its upright, full-size pixels."""

    photo: Photo
    intrinsics: Matrix
    rotation: Matrix
    centre: Float[np.ndarray, " 3"]
    distortion: Distortion | None = None
    ignored: Mask | None = None  # white on the pixels that say nothing
    within: Mask | None = None  # a loose outline of the object


@dataclass(frozen=True)
class Calibration:
    source: Path  # the file or folder that holds the cameras
    views: list[View]
    by_order: bool = False  # whether the cameras name no photos
    renumbered: list[View] | None = None  # the other pairing, where names sort differently as text and as numbers
    to_world: Float[np.ndarray, "4 4"] | None = None  # from the unit sphere, where the format states bounds
    is_found: bool = False  # whether the cameras were found from the photos, which they then fit
    named_masks: dict[Path, Path] | None = None  # by photo, where the format names them
    priors: PriorFiles | None = None  # likewise


def cameras_of(views: Sequence[View]) -> Cameras:
    parts = zip(*((view.intrinsics, view.rotation, view.centre, view.photo.size) for view in views), strict=True)
    return Cameras(*map(np.array, parts))


def make_view(path: Path, camera: StatedCamera, source: Path) -> View:
    """Validates a camera and fits it to its photo, which may have been resized or tagged as rotated since."""
    camera = _validated(camera, f"{source}: the camera of {path.name}")
    photo = inspect_photo(path)
    size, upright = camera.size, camera.upright
    if photo.turns % 2 and not same_shape(photo.size, photo.stored_size):
        width, height = size or camera.intrinsics[:2, 2]
        upright = (width > height) == (photo.size[0] > photo.size[1])
    actual, turns = (photo.size, 0) if upright else (photo.stored_size, photo.turns)
    if size and not same_shape(size, actual):
        raise InputError(
            f"{path} is {actual[0]}x{actual[1]}, but its camera in {source} is for {size[0]}x{size[1]}. "
            "Use the photos that were calibrated: resized is fine, cropped or rotated is not."
        )
    intrinsics = turning(actual, turns) @ resizing(size or actual, actual) @ camera.intrinsics @ roll(turns).T
    distortion = camera.distortion and replace(camera.distortion, turns=turns)
    return View(photo, intrinsics, roll(turns) @ camera.rotation, camera.centre, distortion)


def _validated(camera: StatedCamera, subject: str) -> StatedCamera:
    coefficients = camera.distortion.coefficients if camera.distortion else ()
    if not all(np.isfinite(part).all() for part in (camera.intrinsics, camera.rotation, camera.centre, coefficients)):
        raise InputError(f"{subject} holds a NaN or an infinity. Calibrate again, or remove that camera and photo.")
    if min(camera.intrinsics[0, 0], camera.intrinsics[1, 1], *(camera.size or ())) <= 0:
        raise InputError(f"{subject} has a focal length or a size that is not above 0. Correct it.")
    left, stretches, right = np.linalg.svd(camera.rotation)
    if stretches[2] <= 0.98 * stretches[0]:
        raise InputError(f"{subject} has a pose that is not a rotation. Check the order of its numbers.")
    if np.linalg.det(camera.rotation) < 0:
        raise InputError(f"{subject} is mirrored. Its axes follow another convention: negate the one that is wrong.")
    return replace(camera, rotation=left @ right)


def pair_by_name(
    source: Path, cameras: Sequence[tuple[str, StatedCamera]], find: Callable[[str], Path | None], photos: list[Path]
) -> list[View]:
    """The views of the cameras whose photos exist. `photos` are all that the case holds."""
    check_count(len(cameras), source)
    paths = [find(name) for name, _ in cameras]
    # Of several cameras that lead to one photo, it belongs to the last that spells its name exactly.
    claims = [(path.name == PureWindowsPath(cameras[at][0]).name, at, path) for at, path in enumerate(paths) if path]
    owners = {path: at for _, at, path in sorted(claims)}
    found = {path: cameras[at][1] for path, at in owners.items()}
    missing = [name for at, (name, _) in enumerate(cameras) if (path := paths[at]) is None or owners[path] != at]
    if not found:
        remedy = "Put the photos in images/ beside it."
        if photos:
            remedy = f"The photos are named {some_of(path.name for path in photos)}: make the names agree."
        raise InputError(f"{source} names {some_of(missing)}, but none is there. {remedy}")
    folders = {path.parent for path in found}
    unposed = [path.name for path in without_maps(photos) if path.parent in folders and path not in found]
    skipped = [
        f"{len(names)} {what} ({some_of(names)})"
        for names, what in ((missing, "cameras without a photo"), (unposed, "photos without a pose"))
        if names
    ]
    if skipped:
        log.warning("Skipped %s.", " and ".join(skipped))
    check_count(len(found), source)
    return [make_view(path, found[path], source) for path in sorted(found, key=natural_key)]


def pair_by_order(source: Path, cameras: Sequence[StatedCamera], photos: list[Path]) -> Calibration:
    if len(photos := without_maps(photos)) != len(cameras):
        raise InputError(
            f"{source} has {len(cameras)} cameras, but {photos[0].parent if photos else source.parent} has "
            f"{len(photos)} photos. They pair by order, so add what is missing or remove what is extra."
        )
    check_count(len(photos), source)

    def paired(order: list[Path]) -> list[View]:
        return [make_view(path, camera, source) for path, camera in zip(order, cameras, strict=True)]

    by_number = sorted(photos, key=natural_key)
    return Calibration(source, paired(photos), True, None if by_number == photos else paired(by_number))
