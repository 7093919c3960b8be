"""From matched features to COLMAP models, through pycolmap. Each function is for `call_apart`."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from recon.geometry.lens import Matrix

_DIAGONAL_35MM = 43.27
_PHOTOS_FOR_A_PRINCIPAL_POINT = 15


class Sighting(NamedTuple):
    """A photo's features."""

    name: str
    lens: object  # equal for photos that share their intrinsics
    focal_35mm: float | None
    size: tuple[int, int]
    pixels: Float[np.ndarray, "features 2"]


def map_photos(
    sightings: list[Sighting],
    matches: dict[tuple[int, int], Int[np.ndarray, "matches 2"]],
    fewest: int,
    threads: int,
    folder: Path,
) -> None:
    """Writes each model of `fewest` photos or more to a numbered folder."""
    pycolmap = _pycolmap()
    # Fewer and shorter adjustments than COLMAP's defaults: `finish` makes up for them.
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=threads,
        random_seed=0,
        extract_colors=False,
        min_model_size=fewest,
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
    path = folder / "database.db"
    with pycolmap.Database.open(path) as database:
        ids = _write_sightings(database, sightings)
        for (first, second), pairs in matches.items():
            database.write_matches(ids[first], ids[second], pairs.astype(np.uint32))
    verifier = pycolmap.GeometricVerifierOptions(num_threads=threads)
    pycolmap.geometric_verification(path, verifier, two_view_geometry_options=geometry)
    pycolmap.incremental_mapping(path, folder, folder, options)


def _pycolmap() -> Any:
    import pycolmap

    pycolmap.logging.minloglevel = 3
    pycolmap.set_random_seed(0)
    return pycolmap


def _write_sightings(database: Any, sightings: list[Sighting]) -> list[int]:
    pycolmap, cameras, ids = _pycolmap(), {}, []
    for name, lens, focal_35mm, size, pixels in sightings:
        if lens not in cameras:
            focal = focal_35mm / _DIAGONAL_35MM * np.hypot(*size) if focal_35mm else 1.2 * max(size)
            camera = pycolmap.Camera.create_from_model_name(0, "SIMPLE_RADIAL", focal, *size)
            camera.has_prior_focal_length = focal_35mm is not None
            cameras[lens] = database.write_camera(camera)
        ids.append(database.write_image(pycolmap.Image(name=name, camera_id=cameras[lens])))
        database.write_keypoints(ids[-1], (pixels + 0.5).astype(np.float32))
    return ids


def finish(folder: Path, sizes: dict[str, tuple[int, int]], turn: Matrix, origin: np.ndarray, threads: int) -> None:
    """Adjusts a whole model with a robust loss, takes it to photos of `sizes`, and moves it to another frame."""
    pycolmap = _pycolmap()
    model = pycolmap.Reconstruction(folder)
    shared = Counter(image.camera_id for image in model.images.values())
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    options.refine_principal_point = min(shared.values()) >= _PHOTOS_FOR_A_PRINCIPAL_POINT
    options.ceres.loss_function_type, options.ceres.loss_function_scale = pycolmap.LossFunctionType.CAUCHY, 0.3
    options.ceres.solver_options.max_num_iterations, options.ceres.solver_options.function_tolerance = 40, 1e-6
    options.ceres.solver_options.num_threads = threads
    everything = pycolmap.BundleAdjustmentConfig()
    for image in model.reg_image_ids():
        everything.add_image(image)
    everything.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    # Unlike pycolmap.bundle_adjustment, this leaves the logging off.
    pycolmap.create_default_bundle_adjuster(options, everything, model).solve()
    for image in model.images.values():
        zoom = np.divide(sizes[image.name], (image.camera.width, image.camera.height))
        for point in image.points2D:
            point.xy = point.xy * zoom
    for image in model.images.values():
        model.camera(image.camera_id).rescale(*sizes[image.name])
    model.transform(pycolmap.Sim3d(1, pycolmap.Rotation3d(turn), -turn @ origin))
    model.write(folder)
