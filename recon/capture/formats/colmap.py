"""COLMAP's binary and text models."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recon.capture.formats.parsing import parsing
from recon.capture.listing import ImageFinder, child, entries, list_photos
from recon.capture.views import Calibration, StatedCamera, pair_by_name
from recon.geometry.lens import Distortion, pinhole

# A record's fixed bytes, then the type of the count that follows them, and the bytes of each thing counted.
_RECORDS = {"images.bin": (64, "<Q", 24), "points3D.bin": (43, "<Q", 8), "frames.bin": (64, "<I", 16)}


def find(case: Path) -> Path | None:
    """The folder that holds the model, or several numbered ones."""
    roots = filter(None, (child(case, "colmap"), case))
    places = (*(child(root, "sparse", "colmap_sparse", "colmap_text") for root in roots), case)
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
            for name in _RECORDS:
                _check_whole(folder / name)
            model, names = pycolmap.Reconstruction(folder), _text_names(folder)
            _check_cameras_whole(folder / "cameras.bin", model)
            posed = {index: image for index, image in model.images.items() if image.has_pose}
            models[folder] = [(names.get(index, image.name), _camera(image)) for index, image in posed.items()]
    best = max(models, key=lambda folder: len(models[folder]))
    return Calibration(best, pair_by_name(best, models[best], find_photo, photos))


def _check_whole(file: Path) -> None:
    """COLMAP reads on past the end of a damaged file, until the memory is full."""
    if not file.exists():
        return
    content, (fixed, counter, each), at = file.read_bytes(), _RECORDS[file.name], 8
    try:
        for _ in range(*struct.unpack_from("<Q", content)):
            at = content.index(0, at + fixed) + 1 if file.name == "images.bin" else at + fixed  # a name follows
            at += struct.calcsize(counter) + each * struct.unpack_from(counter, content, at)[0]
    except (struct.error, ValueError, OverflowError):
        at = len(content) + 1
    if at > len(content):
        raise ValueError(f"{file.name} is cut short or damaged")


def _check_cameras_whole(file: Path, model: Any) -> None:
    if file.exists() and file.stat().st_size < 8 + sum(24 + camera.params.nbytes for camera in model.cameras.values()):
        raise ValueError(f"{file.name} is cut short")


def _text_names(folder: Path) -> dict[int, str]:
    """COLMAP writes names with spaces as text, but reads only their first words. It prefers a binary model."""
    if (folder / "images.bin").exists():
        return {}
    names = {}
    with (folder / "images.txt").open(encoding="utf-8-sig", errors="surrogateescape") as lines:
        for line in lines:
            if len(fields := line.strip().split(maxsplit=9)) == 10 and not fields[0].startswith("#"):
                names[int(fields[0])] = fields[9]
                next(lines, None)  # the photo's points
    return names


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
