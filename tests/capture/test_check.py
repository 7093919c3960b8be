from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from benchmarks.formats import write_format
from recon.capture.check import CameraCheck
from recon.capture.load import load_capture
from recon.capture.settings import CaptureSettings
from recon.capture.survey import CHECKING, take_survey
from recon.capture.views import Calibration
from recon.errors import InputError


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
        (lambda view: {"intrinsics": view.intrinsics * [0.7, 0.7, 1]}, "focal length is wrong: about 1.41"),
        (lambda view: {"intrinsics": np.diag([2, 2, 1]) @ view.intrinsics}, "resized by 0.50"),
    ],
)
def test_mistakes_are_named(enforce, views, mistake, cause):
    with pytest.raises(InputError, match=cause):
        enforce([replace(view, **mistake(view)) for view in views])


def test_a_shuffled_case_stops_unless_the_check_is_off(views, tmp_path):
    case = write_format(shuffled(views), "llff", tmp_path / "case")
    with pytest.raises(InputError, match=r"poses_bounds\.npy.*another order"):
        load_capture(case)
    assert len(load_capture(case, CaptureSettings(check_cameras=False))) == len(views)


def test_masks_of_something_else_stop_the_run(case):
    for index, path in enumerate(sorted((case / "mask").iterdir())):
        mask = Image.new("L", (200, 150))
        mask.paste(255, (20, 20 + index % 2 * 90, 40, 40 + index % 2 * 90))
        mask.save(path)
    with pytest.raises(InputError, match="outline no common object"):
        load_capture(case)
