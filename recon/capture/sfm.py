"""Poses for photos without cameras: OpenCV's SIFT, matched here, and mapped by COLMAP."""

import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from recon.capture.features import Features, Matches, detect, match_overlapping, without_still_background
from recon.capture.formats.colmap import read_model
from recon.capture.listing import check_count, natural_key
from recon.capture.masks import Mask, find_masks
from recon.capture.photos import Photo, in_parallel, inspect_photo, read_pixels, size_within, turned_size
from recon.capture.placement import estimate_up
from recon.capture.remembered import fingerprint, is_current, mark_current
from recon.capture.settings import FEWEST_PHOTOS, CaptureSettings
from recon.capture.views import Calibration, cameras_of
from recon.errors import InputError
from recon.geometry.bounds import focus
from recon.geometry.lens import resizing, turning
from recon.geometry.planes import plane_axes

log = logging.getLogger(__name__)
_MEGAPIXELS, _FEATURES, _PARTNERS = 1.2, 4000, 6
_ENOUGH = 0.9  # of the photos posed, for no other way to be tried


def pose_photos(case: Path, paths: list[Path], settings: CaptureSettings, cache: Path) -> Calibration:
    """Finds poses, unless `cache`/sparse/0 holds them. They are a COLMAP model with Z about up."""
    check_count(len(paths), case)
    paths = sorted(paths, key=natural_key)
    if len(paths) > settings.max_posed_photos:
        log.warning(
            "Using %d of the %d photos; dataset.max_posed_photos allows more.", settings.max_posed_photos, len(paths)
        )
        paths = [
            paths[index] for index in np.linspace(0, len(paths) - 1, settings.max_posed_photos).round().astype(int)
        ]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    named = {path.relative_to(root).as_posix(): path for path in paths}
    photos = [inspect_photo(path) for path in paths]
    masks = find_masks(case, photos, settings)
    folder = cache / "sparse" / "0"
    key = fingerprint([*paths, *(mask.file.path for mask in (masks or {}).values())])
    if not is_current(folder, key):
        log.info("Finding the poses of %d photos.", len(paths))
        model = _best_model(list(named), photos, masks)
        posed = model.num_reg_images() if model else 0
        if posed < max(FEWEST_PHOTOS, 0.3 * len(paths)):
            raise InputError(
                f"Only {posed} of the {len(paths)} photos of {case} could be posed. They need sharp texture and "
                "steps of at most 20 degrees round the object: see docs/own-photos.md."
            )
        mark_current(folder, None)
        model.write(folder)
        _stand_upright(model, read_model([folder], named.get, []))
        model.write(folder)
        mark_current(folder, key)
    return read_model([folder], named.get, paths)


def _best_model(names: list[str], photos: list[Photo], masks: dict[Path, Mask] | None) -> Any:
    """With masks, the object's own features come first: it may have been moved or turned over between photos."""
    best = None
    for chosen in [masks, None] if masks else [None]:
        features = in_parallel(lambda photo: _features(photo, (chosen or {}).get(photo.path)), photos)  # noqa: B023
        features = without_still_background(features, 1.0)
        in_sequence = {(view, view + step) for step in (1, 2) for view in range(len(photos) - step)}
        matches = match_overlapping(features, _PARTNERS, in_sequence)
        for model in _models(names, photos, features, matches):
            if best is None or model.num_reg_images() > best.num_reg_images():
                best = model
            if best.num_reg_images() >= _ENOUGH * len(photos):
                return best
    return best


def _features(photo: Photo, mask: Mask | None) -> Features:
    """Placed in the stored pixels, at the size at which they are found."""
    size = size_within(photo.size, _MEGAPIXELS)
    inside = cv2.erode((mask.read(size) > 127).view(np.uint8), np.ones((5, 5), np.uint8)) if mask else None
    features = detect(read_pixels(photo, size, "L"), _FEATURES, inside)
    back = turning(size, -photo.turns)
    return Features(features.pixels @ back[:2, :2].T + back[:2, 2], features.descriptors)


def _models(
    names: list[str], photos: list[Photo], features: list[Features], matches: dict[tuple[int, int], Matches]
) -> Any:
    import pycolmap  # a fifth of a second that calibrated cases are spared

    pycolmap.logging.minloglevel = 3
    pycolmap.set_random_seed(0)
    threads = max(cv2.getNumThreads(), 1)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "database.db"
        with pycolmap.Database.open(path) as database:
            ids = _write_photos(database, names, photos, features)
            for (first, second), pairs in matches.items():
                database.write_matches(ids[first], ids[second], pairs.astype(np.uint32))
        verifier = pycolmap.GeometricVerifierOptions(num_threads=threads)
        geometry = pycolmap.TwoViewGeometryOptions(ransac={"max_error": 2.0, "random_seed": 0, "max_num_trials": 2000})
        pycolmap.geometric_verification(path, verifier, two_view_geometry_options=geometry)
        options = pycolmap.IncrementalPipelineOptions(
            num_threads=threads,
            random_seed=0,
            extract_colors=False,
            min_model_size=FEWEST_PHOTOS,
            max_num_models=4,
            ba_global_frames_ratio=1.4,
            ba_global_points_ratio=1.4,
            ba_global_max_refinements=2,
            ba_local_max_refinements=1,
            ba_local_max_num_iterations=10,
            ba_global_function_tolerance=1e-5,
            mapper={"filter_max_reproj_error": 2.0, "abs_pose_min_num_inliers": 20},
        )
        models = list(pycolmap.incremental_mapping(path, scratch, scratch, options).values())
    sizes = {name: photo.stored_size for name, photo in zip(names, photos, strict=True)}
    for model in sorted(models, key=lambda each: -each.num_reg_images()):
        _enlarge(model, sizes)
        yield model


def _write_photos(database: Any, names: list[str], photos: list[Photo], features: list[Features]) -> list[int]:
    """Photos of one size, camera and zoom share their intrinsics."""
    import pycolmap

    cameras, ids = {}, []
    for name, photo, own in zip(names, photos, features, strict=True):
        size, kind = turned_size(size_within(photo.size, _MEGAPIXELS), photo.turns), (photo.stored_size, photo.lens)
        if kind not in cameras:
            focal = photo.focal_35mm / 43.27 * np.hypot(*size) if photo.focal_35mm else 1.2 * max(size)
            camera = pycolmap.Camera.create_from_model_name(0, "SIMPLE_RADIAL", focal, *size)
            camera.has_prior_focal_length = photo.focal_35mm is not None
            cameras[kind] = database.write_camera(camera)
        ids.append(database.write_image(pycolmap.Image(name=name, camera_id=cameras[kind])))
        database.write_keypoints(ids[-1], (own.pixels + 0.5).astype(np.float32))
    return ids


def _enlarge(model: Any, sizes: dict[str, tuple[int, int]]) -> None:
    """From the reduced photos to the stored ones."""
    for image in model.images.values():
        zoom = np.divide(sizes[image.name], (image.camera.width, image.camera.height))
        for point in image.points2D:
            point.xy = point.xy * zoom
    for image in model.images.values():
        model.camera(image.camera_id).rescale(*sizes[image.name])


def _stand_upright(model: Any, calibration: Calibration) -> None:
    import pycolmap

    cameras = cameras_of(calibration.views)
    centre = focus(cameras)
    if centre is not None:
        up = estimate_up(cameras, centre, None)
        turn = np.vstack([plane_axes(up), up])
        model.transform(pycolmap.Sim3d(1, pycolmap.Rotation3d(turn), -turn @ centre))
