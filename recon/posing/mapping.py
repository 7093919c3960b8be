"""From matched features to COLMAP models, through pycolmap's incremental mapper."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pycolmap

from recon.capture.photos import Photo, Size, thread_count
from recon.capture.settings import FEWEST_PHOTOS
from recon.geometry.lens import Matrix
from recon.placing.features import Features, Matches

_DIAGONAL_35MM = 43.27
_PHOTOS_FOR_A_PRINCIPAL_POINT = 15


def map_photos(
    photos: dict[str, Photo], sizes: list[Size], features: list[Features], matches: dict[tuple[int, int], Matches]
) -> list[pycolmap.Reconstruction]:
    """The models, largest first. `features` lie in the photos' stored pixels, reduced to `sizes`."""
    pycolmap.logging.minloglevel = 3
    pycolmap.set_random_seed(0)
    threads = thread_count()
    # Fewer and shorter adjustments than COLMAP's defaults: `finish` makes up for them.
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=threads,
        random_seed=0,
        extract_colors=False,
        min_model_size=FEWEST_PHOTOS,
        max_num_models=4,
        ba_global_frames_ratio=1.4,
        ba_global_points_ratio=1.4,
        ba_global_max_refinements=2,
        ba_global_function_tolerance=1e-5,
        ba_local_max_refinements=1,
        ba_local_max_num_iterations=10,
        mapper={"filter_max_reproj_error": 2.0, "abs_pose_min_num_inliers": 20},
    )
    geometry = pycolmap.TwoViewGeometryOptions(ransac={"max_error": 2.0, "random_seed": 0, "max_num_trials": 2000})
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "database.db"
        with pycolmap.Database.open(path) as database:
            ids = _write_photos(database, photos, sizes)
            for image, own in zip(ids, features, strict=True):
                database.write_keypoints(image, (own.pixels + 0.5).astype(np.float32))
            for (first, second), pairs in matches.items():
                database.write_matches(ids[first], ids[second], pairs.astype(np.uint32))
        verifier = pycolmap.GeometricVerifierOptions(num_threads=threads)
        pycolmap.geometric_verification(path, verifier, two_view_geometry_options=geometry)
        models = pycolmap.incremental_mapping(path, scratch, scratch, options)
    return sorted(models.values(), key=lambda model: -model.num_reg_images())


def _write_photos(database: pycolmap.Database, photos: dict[str, Photo], sizes: list[Size]) -> list[int]:
    """Photos of one size, camera and zoom share their intrinsics."""
    cameras, ids = {}, []
    for (name, photo), size in zip(photos.items(), sizes, strict=True):
        kind = photo.stored_size, photo.lens
        if kind not in cameras:
            focal = photo.focal_35mm / _DIAGONAL_35MM * np.hypot(*size) if photo.focal_35mm else 1.2 * max(size)
            camera = pycolmap.Camera.create_from_model_name(0, "SIMPLE_RADIAL", focal, *size)
            camera.has_prior_focal_length = photo.focal_35mm is not None
            cameras[kind] = database.write_camera(camera)
        ids.append(database.write_image(pycolmap.Image(name=name, camera_id=cameras[kind])))
    return ids


def finish(model: pycolmap.Reconstruction, photos: dict[str, Photo]) -> None:
    """Adjusts the whole model with a robust loss, and takes it from the reduced photos to the stored ones."""
    shared = Counter(image.camera_id for image in model.images.values())
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    options.refine_principal_point = min(shared.values()) >= _PHOTOS_FOR_A_PRINCIPAL_POINT
    options.ceres.loss_function_type, options.ceres.loss_function_scale = pycolmap.LossFunctionType.CAUCHY, 0.3
    options.ceres.solver_options.max_num_iterations, options.ceres.solver_options.function_tolerance = 40, 1e-6
    options.ceres.solver_options.num_threads = thread_count()
    everything = pycolmap.BundleAdjustmentConfig()
    for image in model.reg_image_ids():
        everything.add_image(image)
    everything.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    # Unlike pycolmap.bundle_adjustment, this leaves the logging off.
    pycolmap.create_default_bundle_adjuster(options, everything, model).solve()
    for image in model.images.values():
        zoom = np.divide(photos[image.name].stored_size, (image.camera.width, image.camera.height))
        for point in image.points2D:
            point.xy = point.xy * zoom
    for image in model.images.values():
        model.camera(image.camera_id).rescale(*photos[image.name].stored_size)


def move(model: pycolmap.Reconstruction, turn: Matrix, origin: np.ndarray) -> None:
    model.transform(pycolmap.Sim3d(1, pycolmap.Rotation3d(turn), -turn @ origin))
