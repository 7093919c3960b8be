from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from benchmarks.formats import write_format
from recon.capture.photos import inspect_photo
from recon.capture.settings import CaptureSettings
from recon.capture.views import Calibration, View
from recon.errors import InputError
from recon.loading.load import load_capture
from recon.placing.survey import CHECKING, take_survey
from recon.posing.check import CameraCheck
from recon.scenes.rig import directions, framing


@pytest.fixture(scope="module")
def enforce(scene, views):
    survey = take_survey(views, {}, CHECKING)
    check = CameraCheck(survey)
    return lambda changed: check.enforce(survey.with_views(changed), Calibration(scene, changed))


def shuffled(views):
    return [replace(views[index * 5 % len(views)], photo=view.photo) for index, view in enumerate(views)]


def test_rough_poses_pass(enforce, views, caplog):
    noise = np.random.default_rng(0).normal(size=(len(views), 2, 3))
    turns = Rotation.from_rotvec(0.2 * noise[:, 0], degrees=True).as_matrix()
    enforce(
        [
            replace(v, rotation=t @ v.rotation, centre=v.centre + n[1])
            for v, t, n in zip(views, turns, noise, strict=True)
        ]
    )
    assert not caplog.records


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda view: {"rotation": np.diag([1, -1, -1]) @ view.rotation}, "OpenGL's axes"),
        (lambda view: {"rotation": view.rotation.T, "centre": -view.rotation @ view.centre}, "poses are inverted"),
        (lambda view: {"intrinsics": view.intrinsics * [0.7, 0.7, 1]}, "focal length is wrong: about 1.4"),
        (lambda view: {"intrinsics": np.diag([2, 2, 1]) @ view.intrinsics}, "resized by 0.50"),
    ],
)
def test_mistakes_are_named(enforce, views, mistake, cause):
    with pytest.raises(InputError, match=cause):
        enforce([replace(view, **mistake(view)) for view in views])


def check(views):
    survey = take_survey(views, {}, CHECKING)
    CameraCheck(survey).enforce(survey, Calibration("case", views))


@pytest.fixture
def few(tmp_path):
    """Five views of a bare table, most of them far apart."""
    table = cv2.resize(
        np.random.default_rng(0).integers(0, 256, (60, 60), np.uint8), (600, 600), interpolation=cv2.INTER_CUBIC
    )
    azimuths = np.array([0, 90, 180, 270, 45])
    cameras = framing(np.zeros(3), 150, 600 * directions(azimuths, np.full(5, 42)), (300, 300))
    few, to_table = [], np.array([[1, 0, -300], [0, 1, -300], [0, 0, 0], [0, 0, 1]])
    for index, projection in enumerate(cameras.projections):
        cv2.imwrite(path := tmp_path / f"{index}.png", cv2.warpPerspective(table, projection @ to_table, (300, 300)))
        few.append(View(inspect_photo(path), cameras.intrinsics[0], cameras.rotations[index], cameras.centres[index]))
    return few


def test_a_few_exact_cameras_pass(few, caplog):
    check(few)
    assert not caplog.records


@pytest.mark.parametrize(("zoom", "remedy"), [(1.1, "0.9[012]"), (0.9, "1.1[012]")])
def test_a_focal_length_that_is_a_tenth_off_is_named(few, zoom, remedy):
    with pytest.raises(InputError, match=f"focal length is wrong: about {remedy}"):
        check([replace(view, intrinsics=view.intrinsics * [zoom, zoom, 1]) for view in few])


def test_exact_cameras_pass_where_a_round_object_looks_alike_in_every_photo(scene, views, tmp_path):
    photo, noise = cv2.imread(scene / "image/000.png", 0), np.random.default_rng(0)
    for index in range(8):
        jitter = np.c_[np.eye(2), noise.uniform(-1.5, 1.5, 2)]  # highlights and shadows move a little
        cv2.imwrite(tmp_path / f"{index}.png", cv2.warpAffine(photo, jitter, (200, 150)))
    check([replace(views[index], photo=inspect_photo(tmp_path / f"{index}.png")) for index in range(8)])


def test_a_shuffled_case_stops_unless_the_check_is_off(views, tmp_path):
    case = write_format(shuffled(views), "llff", tmp_path / "case")
    with pytest.raises(InputError, match=r"poses_bounds\.npy.*another order"):
        load_capture(case)
    assert len(load_capture(case, CaptureSettings(check_cameras=False))) == len(views)


def test_masks_that_contradict_each_other_stop_the_run(case):
    for index, path in enumerate(sorted((case / "mask").iterdir())):
        mask = Image.new("L", (200, 150))
        mask.paste(255, (20, 20 + index % 2 * 90, 40, 40 + index % 2 * 90))
        mask.save(path)
    with pytest.raises(InputError, match="outline no common object"):
        load_capture(case, CaptureSettings(mask_meaning="outline"))
