"""What a run says of its result and its capture."""

import shutil

import numpy as np
import pytest
import trimesh

from recon import load_capture
from recon.experiment.folder import Folder
from recon.monitor.coverage import Coverage
from recon.monitor.verdict import Agreement, advice
from recon.training.pictures import Comparison


def test_photos_that_the_cameras_do_not_belong_to_are_a_failure(tiny, tiny_case, tmp_path):
    case = shutil.copytree(tiny_case, tmp_path / "case")
    for view in range(12):
        for kind in ("image", "mask"):
            shutil.copyfile(tiny_case / kind / f"{view * 5 % 12:03d}.png", case / kind / f"{view:03d}.png")
    outcome = tiny(root := tmp_path / "run", "--case", case, "--set", "dataset.check_cameras=false")
    assert outcome.status == 1 and "does not explain the photos" in outcome.err, Folder(root).finished()
    assert "does not explain the photos" in Folder(root).report.read_text("utf-8") and not (root / "print.3mf").exists()


def test_a_plain_glossy_object_gets_advice_and_is_no_failure():
    agreement = Agreement(psnr=24, explained=0.3, correlation=0.2)
    assert agreement.failure is None and "plain or shiny" in advice(agreement, None, range(40))[0]


def test_explained_variance_is_that_of_the_masked_pixels():
    photo = np.repeat(np.array([[100, 140, 0]], np.uint8)[..., None], 3, axis=2)
    render = np.repeat(np.array([[110, 130, 255]], np.uint8)[..., None], 3, axis=2)
    agreement = Agreement.of([Comparison(photo, render, render, np.array([[255, 255, 0]], np.uint8))], {})
    assert (agreement.explained, agreement.psnr) == pytest.approx((0.75, 20 * np.log10(25.5)))


def test_a_capture_from_one_side_is_told_what_it_missed(trained, tiny_case):
    mesh, capture = trimesh.load_mesh(trained / "mesh.ply", process=False), load_capture(tiny_case)
    one_side = capture.select(np.flatnonzero(capture.cameras.centres[:, 1] < -1))
    whole, part = (" ".join(advice(Agreement(25, 0.9, 0.8), Coverage.of(mesh, it), it)) for it in (capture, one_side))
    for said in ("Go all the way round", "was not seen by two cameras"):
        assert said in part and said not in whole
