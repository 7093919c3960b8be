"""What a run says of its result and its capture."""

import json
import logging
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import trimesh

from benchmarks import spoilt
from recon import Verdict, load_capture, open_run
from recon.experiment.folder import Folder
from recon.experiment.outputs import write_json
from recon.model.pictures import Comparison, draw, to_bytes
from recon.monitor.advice import Agreement, advice
from recon.monitor.coverage import Coverage
from recon.monitor.heard import hearing, without_folders
from recon.monitor.judging.colours import colour_fit
from recon.monitor.judging.evidence import Evidence
from recon.monitor.verdict import Effort
from recon.stereo.photos import prepare_photos

IN_FULL = Effort(2000, is_short=False, is_cut_short=False, is_fully_shaped=True)


@pytest.fixture(scope="module")
def capture(tiny_case):
    return load_capture(tiny_case)


@pytest.fixture(scope="module")
def truth(tiny_case):
    surface = np.load(tiny_case / "truth.npz")
    return trimesh.Trimesh(surface["vertices"], surface["faces"], process=False)


@pytest.fixture(scope="module")
def examine(trained):
    """Any mesh against any photos, in the colours of the tiny run."""
    model = Folder(trained).load().model
    return lambda mesh, capture: Evidence(mesh, capture, prepare_photos(capture, torch.device("cpu")), model)


def scaled(mesh, factor):
    middle = mesh.bounds.mean(0)
    return trimesh.Trimesh((mesh.vertices - middle) * factor + middle, mesh.faces, process=False)


def test_the_true_surface_is_good_with_masks_and_without(examine, truth, capture):
    for own in (capture, replace(capture, masks=None)):
        evidence = examine(truth, own)
        assert Verdict.of(evidence, IN_FULL) == Verdict("good"), evidence.measures
        assert "texture" not in " ".join(advice(evidence, None, None))


@pytest.mark.parametrize("factor", [0.8, 1.2])
def test_a_surface_of_another_size_is_not_good(examine, truth, capture, factor):
    for own in (capture, replace(capture, masks=None)):
        evidence = examine(scaled(truth, factor), own)
        assert Verdict.of(evidence, IN_FULL).grade != "good" and evidence.measures.contradicted > 0.1


def test_a_part_that_is_left_out_is_measured(examine, truth, capture):
    half = trimesh.Trimesh(np.minimum(truth.vertices, [10, np.inf, np.inf]), truth.faces, process=False)
    assert "leaves out" in " ".join(Verdict.of(examine(half, capture), IN_FULL).reasons)


def test_ignored_pixels_count_against_no_mesh(examine, truth, capture):
    images, masks, ignored = capture.images.copy(), capture.masks.copy(), np.zeros_like(capture.masks, bool)
    images[:, 70:], masks[:, 70:], ignored[:, 70:] = 255, 255, True
    covered = replace(capture, images=images, masks=masks)
    assert Verdict.of(examine(truth, covered), IN_FULL).grade != "good"
    assert Verdict.of(examine(truth, replace(covered, ignored=ignored)), IN_FULL).grade == "good"


def test_a_mesh_that_no_camera_sees_fails(examine, truth, capture):
    evidence = examine(truth.copy().apply_translation([0, 0, 1e5]), capture)
    assert Verdict.of(evidence, IN_FULL).grade == "failed"


def test_a_wrong_focal_length_is_found_though_the_mesh_fits_the_outlines(examine, truth, capture):
    cameras = replace(capture.cameras, intrinsics=capture.cameras.intrinsics * [1.25, 1.25, 1])
    evidence = examine(scaled(truth, 0.8), replace(capture, cameras=cameras))
    assert evidence.measures.lens_zoom == pytest.approx(0.8, abs=0.05) and evidence.measures.left_out < 0.04
    assert Verdict.of(evidence, IN_FULL).cause == "lens"


def test_a_cut_by_the_bounds_is_named_with_a_remedy(tiny, tmp_path):
    outcome = tiny(root := tmp_path / "run", "--set", "dataset.sphere_scale=0.6", "--no_masks", "--end_iter", 0)
    summary = Folder(root).finished()
    assert summary["cause"] == "bounds" and "dataset.sphere_scale=1." in outcome.out + outcome.err, summary


def test_a_table_that_cuts_the_object_is_named(examine, truth, capture):
    top = trimesh.Trimesh(np.maximum(truth.vertices, [-np.inf, -np.inf, 30]), truth.faces, process=False)
    plane = np.array([0, 0, 1, -30]) @ capture.to_world / capture.to_world[0, 0]
    assert Verdict.of(examine(top, replace(capture, support=plane)), IN_FULL).cause == "table"


def test_masks_that_miss_the_edges_are_named(examine, truth, capture):
    boxes = np.stack([spoilt.boxed(mask) for mask in capture.masks])
    assert Verdict.of(examine(truth, replace(capture, masks=boxes)), IN_FULL).cause == "masks"


def test_an_object_that_moved_is_named_with_the_photo(examine, truth, capture):
    turned = capture.cameras.transformed(trimesh.transformations.rotation_matrix(1, [0, 0, 1]))
    later = {name: np.r_[getattr(capture.cameras, name)[:6], getattr(turned, name)[6:]] for name in vars(turned)}
    verdict = Verdict.of(examine(truth, replace(capture, cameras=replace(turned, **later))), IN_FULL)
    assert "moved between 005.png and 006.png" in " ".join(verdict.reasons)


def test_a_plain_region_of_the_wrong_colour_is_a_blotch(examine, truth, capture, trained):
    model = Folder(trained).load().model
    drawn = np.stack([to_bytes(draw(model, capture.cameras.select([view])).colour) for view in range(len(capture))])
    plain = np.stack([cv2.GaussianBlur(image, (0, 0), 1) for image in drawn])
    measured = []
    for darker in (0, 40):
        evidence = examine(truth, replace(capture, images=plain))
        spots = evidence.spots
        top = spots.select(spots.points[:, 2] > np.quantile(spots.points[:, 2], 0.8))
        plain[top.views, *top.pixels.T[::-1]] = np.maximum(plain[top.views, *top.pixels.T[::-1]], darker) - darker
        measured += [
            colour_fit(model, evidence.capture, spots, np.full(len(spots.views), own))[1] for own in (False, True)
        ]
    assert measured[2] == pytest.approx(0.2, abs=0.06) and max(measured[:2] + measured[3:]) < 0.04


def test_few_steps_from_a_sphere_are_doubtful_and_leave_a_print(tiny, tmp_path):
    outcome = tiny(root := tmp_path / "run", "--set", "model.start=sphere", "--end_iter", 2)
    summary = Folder(root).finished()
    assert outcome.status == 0 and "Verdict doubtful" in outcome.out and (root / "print.3mf").is_file()
    assert summary["cause"] == "few_steps" and len(summary["reasons"]) > 1


def test_loose_pieces_are_in_the_summary_and_the_report(tiny, tmp_path, monkeypatch, truth):
    small = scaled(truth, 0.4)
    pair = trimesh.util.concatenate(small.copy().apply_translation([0, 0, rise]) for rise in (-25, 25))
    pair.visual.vertex_colors = np.full((len(pair.vertices), 3), 128, np.uint8)
    monkeypatch.setattr("recon.experiment.finish.mesh_of", lambda *_: pair)
    monkeypatch.setattr("recon.monitor.verdict.faults_of", lambda *_: [])
    assert tiny(root := tmp_path / "run", "--end_iter", 0).status == 0
    summary, page = Folder(root).finished(), Folder(root).report.read_text("utf-8")
    assert "Loose pieces" in summary["reasons"][-1] and "Loose pieces" in summary["warnings"][0]
    assert "Loose pieces with" in page and "ready for a slicer" not in page


def test_warnings_are_kept_without_paths_and_outlast_a_stop(tiny, tiny_case, tmp_path):
    case, root = shutil.copytree(tiny_case, tmp_path / "case"), tmp_path / "my run"
    flags = "--case", case, "--image_idx", 1
    assert "--image_idx has no effect" in tiny(root, *flags, "--end_iter", 1).err
    (root / "checkpoints" / "ckpt_000002.pth").write_bytes(b"torn")
    assert str(root) in tiny(root, "--case", case, "--is_continue", "--end_iter", 3).err
    warnings, page = Folder(root).finished()["warnings"], Folder(root).report.read_text("utf-8")
    assert "--image_idx has no effect" in warnings[0] and "Passing over ckpt_000002.pth" in warnings[1]
    assert all(warning in page.replace("<code>", "").replace("</code>", "") for warning in warnings)
    assert str(tmp_path) not in page + json.dumps(warnings)


def test_only_absolute_paths_lose_their_folders(tmp_path):
    (folder := tmp_path / "my photos").mkdir()
    text = "Skipped {0}a b.png and '{0}c.png': 1/2 of masks/ at https://example.org/tmp/x, / and {1}/."
    assert without_folders(text.format(f"{folder}/", "y" * 5000)) == text.format("", "y" * 5000)


def test_a_program_without_logging_still_sees_warnings(monkeypatch, capsys):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    with hearing() as heard:
        logging.getLogger("recon.capture").warning("Skipped %d.", 2)
    assert heard == ["Skipped 2."] and capsys.readouterr().err == "Skipped 2.\n"


def test_a_summary_of_the_first_version_still_opens(tiny, tiny_case, run_folder):
    folder, new = Folder(run_folder), ("verdict", "reasons", "cause", "warnings", "measures")
    write_json(folder.summary, old := {key: value for key, value in folder.finished().items() if key not in new})
    outcome = tiny(run_folder, "--is_continue")
    assert outcome.status == 0 and "Verdict" not in outcome.out and open_run(tiny_case, run_folder).verdict is None
    write_json(folder.summary, old | {"failure": "It fits no photo."})
    assert open_run(tiny_case, run_folder).verdict == Verdict("failed", ("It fits no photo.",))


def test_explained_variance_is_that_of_the_masked_pixels():
    photo = np.repeat(np.array([[100, 140, 0]], np.uint8)[..., None], 3, axis=2)
    render = np.repeat(np.array([[110, 130, 255]], np.uint8)[..., None], 3, axis=2)
    agreement = Agreement.of([Comparison(photo, render, render, np.array([[255, 255, 0]], np.uint8))], {})
    assert (agreement.explained, agreement.psnr) == pytest.approx((0.75, 20 * np.log10(25.5)))


def test_a_capture_from_one_side_is_told_what_it_missed(trained, capture, examine):
    mesh = trimesh.load_mesh(trained / "mesh.ply", process=False)
    one_side = capture.select(np.flatnonzero(capture.cameras.centres[:, 1] < -1))
    whole, part = (" ".join(advice(examine(mesh, it), Coverage.of(mesh, it), None)) for it in (capture, one_side))
    for said in ("Go all the way round", "was not seen by two cameras"):
        assert said in part and said not in whole
