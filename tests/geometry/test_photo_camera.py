"""One photo's camera, and the files that state it."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from recon.capture.formats import colmap, transforms
from recon.errors import InputError
from recon.exporting.camera_files import colmap_model, transforms_json
from recon.geometry.lens import POLYNOMIAL, Distortion, pinhole
from recon.geometry.photo_camera import Camera

BROWN = (-0.2, 0.05, 0.004, -0.007)
ROTATION = Rotation.from_rotvec([0.3, -0.5, 1.1]).as_matrix()
CAMERA = Camera(pinhole(500, 510, 330, 235), ROTATION, [1, 2, 3], (640, 480), Distortion("OPENCV", BROWN))
POINTS = (np.random.default_rng(0).uniform([-1, -0.8, 2], [1, 0.8, 3], (50, 3))) @ ROTATION + CAMERA.centre


def test_it_projects_as_opencv_does_and_back():
    turn, shift = cv2.Rodrigues(ROTATION)[0], -ROTATION @ CAMERA.centre
    pixels, depths = CAMERA.project(POINTS)
    assert pixels == pytest.approx(cv2.projectPoints(POINTS, turn, shift, CAMERA.intrinsics, BROWN)[0][:, 0])
    assert CAMERA.unproject(pixels, depths) == pytest.approx(POINTS)


def test_each_pixels_ray_leads_back_to_it():
    steps = np.dstack([CAMERA.image_plane(), np.ones((480, 640))]) @ ROTATION
    assert np.abs(CAMERA.project(CAMERA.centre + steps)[0] - np.indices((640, 480)).T).max() < 0.02


def test_it_follows_a_photo_that_is_turned_or_resized():
    x, y = CAMERA.project(POINTS)[0].T
    assert CAMERA.turned(1).project(POINTS)[0] == pytest.approx(np.column_stack([y, 639 - x]))
    assert CAMERA.resized(0.25).project(POINTS)[0] == pytest.approx(np.column_stack([x + 0.5, y + 0.5]) / 4 - 0.5)


@pytest.mark.parametrize(
    "wrong",
    [{"rotation": -np.eye(3)}, {"centre": [0, np.nan, 0]}, {"size": (0, 5)}, {"intrinsics": CAMERA.intrinsics.T}],
)
def test_a_senseless_one_is_refused(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        replace(CAMERA, **wrong)


@pytest.mark.parametrize(
    ("lens", "pixels"),
    [
        (None, 1e-6),
        (Distortion("OPENCV", BROWN, turns=1), 1e-4),
        (Distortion("SIMPLE_RADIAL", (0.1,)), 1e-4),
        (Distortion("RADIAL_FISHEYE", (0.1, -0.02)), 1e-4),
        (Distortion(POLYNOMIAL, (0.1, -0.05, 0.02, 0.01, 0.003, 0.001)), 0.02),
        (Distortion("FOV", (0.6,)), 0.02),
    ],
)
def test_both_files_are_read_back_with_any_lens(tmp_path, lens, pixels):
    import pycolmap

    cameras = [replace(CAMERA, distortion=lens, name=f"thé {number}.png") for number in range(3)]
    (tmp_path / "images").mkdir()
    for camera in cameras:
        Image.new("L", camera.size).save(tmp_path / "images" / camera.name)
    files = colmap_model(cameras, POINTS, np.full((50, 3), 7, np.uint8))
    for name, content in (files | {"transforms.json": transforms_json(cameras, None)}).items():
        (tmp_path / name).write_bytes(content)
    for calibration in (colmap.read(tmp_path, tmp_path), transforms.read(tmp_path, tmp_path / "transforms.json")):
        view = calibration.views[2]
        read = Camera(view.intrinsics, view.rotation, view.centre, view.photo.size, view.distortion)
        assert read.project(POINTS)[0] == pytest.approx(cameras[2].project(POINTS)[0], abs=pixels)
    model = pycolmap.Reconstruction(tmp_path)
    assert model.images[3].project_point(model.points3D[1].xyz) - 0.5 == pytest.approx(
        cameras[2].project(POINTS[0])[0], abs=pixels
    )


def test_skew_that_no_file_can_state_is_named(caplog):
    skewed = replace(CAMERA, intrinsics=CAMERA.intrinsics + np.diag([5, 0], 1))
    assert json.loads(transforms_json([skewed], None))["frames"] and "2.4 off" in caplog.text
