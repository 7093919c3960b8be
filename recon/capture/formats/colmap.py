"""COLMAP's binary and text models."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from recon.capture.formats.parsing import parsing
from recon.capture.listing import ImageFinder, child, entries, list_photos
from recon.capture.views import Calibration, StatedCamera, pair_by_name
from recon.geometry.lens import Distortion, pinhole


def find(case: Path) -> Path | None:
    """The folder that holds the model, or several numbered ones."""
    places = (child(child(case, "colmap") or case, "sparse", "colmap_sparse", "colmap_text"), case)
    return next((place for place in places if place and _models(place, nested=place != case)), None)


def _models(place: Path, nested: bool) -> list[Path]:
    return [folder for folder in [place, *entries(place) * nested] if child(folder, "cameras.bin", "cameras.txt")]


def read(case: Path, place: Path) -> Calibration:
    return read_model(_models(place, nested=place != case), ImageFinder(case).find, list_photos(case))


def read_model(folders: list[Path], find_photo: Callable[[str], Path | None], photos: list[Path]) -> Calibration:
    """Reads whichever of the models poses most photos."""
    import pycolmap  # a fifth of a second that other formats are spared

    models = {}
    for folder in folders:
        with parsing(folder, "a COLMAP model: cameras, images and points3D, as .bin or .txt"):
            model = pycolmap.Reconstruction(folder)
            models[folder] = [(image.name, _camera(image)) for image in model.images.values() if image.has_pose]
    best = max(models, key=lambda folder: len(models[folder]))
    return Calibration(best, pair_by_name(best, models[best], find_photo, photos))


def _camera(image: Any) -> StatedCamera:
    camera = image.camera
    if not camera.is_perspective():
        raise ValueError(f"{image.name} is a panorama, not a perspective or fisheye photo")
    coefficients = tuple(float(camera.params[index]) for index in camera.extra_params_idxs())
    distorted = any(coefficients) or camera.is_perspective_fisheye()
    return StatedCamera(
        pinhole(camera.focal_length_x, camera.focal_length_y, camera.principal_point_x, camera.principal_point_y),
        image.cam_from_world().rotation.matrix(),
        image.projection_center(),
        (camera.width, camera.height),
        Distortion(camera.model_name, coefficients) if distorted else None,
    )
