"""A run belongs to the photos that it was trained on, wherever they are."""

import shutil
from dataclasses import replace

import pytest
from PIL import Image

import recon
from benchmarks.tiny import CONF
from recon.capture.identity import case_fingerprint
from recon.capture.settings import CaptureSettings
from recon.config.settings import settings_from
from recon.experiment.cases import Experiment
from recon.experiment.folder import Folder
from recon.loading.load import load_capture


@pytest.fixture
def case(tiny_case, tmp_path):
    return shutil.copytree(tiny_case, tmp_path / "moved")


def retouch(path):
    image = Image.open(path).convert("RGB")
    image.putpixel((0, 0), (9, 9, 9))
    image.save(path)


def test_a_moved_case_with_a_stray_file_is_the_same(tiny, case, run_folder):
    (case / "notes.txt").write_text("a vase")
    assert "finished already" in tiny(run_folder, "--case", case, "--is_continue").err


def test_a_renamed_video_is_the_same(tmp_path):
    for name, content in (("a.mp4", b"one"), ("b.mp4", b"one"), ("c.mp4", b"two")):
        (tmp_path / name).write_bytes(content)
    first, renamed, other = (case_fingerprint(path, CaptureSettings()) for path in sorted(tmp_path.iterdir()))
    assert first == renamed != other


@pytest.mark.parametrize("name", ["image/003.png", "mask/003.png"])
@pytest.mark.parametrize("flags", ["--is_continue", "--mode export --output model.stl", "--mode validate_image"])
def test_changed_input_is_refused_before_anything_is_written(tiny, case, run_folder, contents, name, flags):
    retouch(case / name)
    before = contents(run_folder)
    outcome = tiny(run_folder, "--case", case, *flags.split())
    assert outcome.status == 2 and "other photos, masks" in outcome.err and contents(run_folder) == before


def test_one_of_many_cases_is_done_anew_and_the_earlier_run_keeps_its_poses(tiny, case, trained, tmp_path):
    root = shutil.copytree(trained, tmp_path / "runs" / case.name)
    (root / "sparse").mkdir()
    retouch(case / "image/003.png")
    assert "had another input" in tiny(root.parent, "--case", case, "absent").err
    earlier, placement = root / "earlier" / "1", (trained / "placement.json").read_bytes()
    assert (earlier / "placement.json").read_bytes() == placement != (root / "placement.json").read_bytes()
    assert (earlier / "sparse").is_dir() and Folder(earlier).finished() and Folder(root).finished()


def test_new_input_that_cannot_be_loaded_leaves_the_run_in_place(tiny, case, run_folder, contents):
    (case / "image/003.png").unlink()
    before = contents(run_folder)
    assert tiny(run_folder, "--case", case).status == 2 and contents(run_folder) == before


def test_a_given_capture_is_compared_too(tiny_case, tmp_path):
    capture, how = recon.load_capture(tiny_case), {"conf": CONF, "settings": {"train.end_iter": 0}, "resume": True}
    recon.reconstruct(capture, tmp_path, **how)
    with pytest.raises(recon.InputError, match="other photos, masks"):
        recon.reconstruct(replace(capture, images=capture.images // 2), tmp_path, **how)


def test_a_finished_run_is_not_taken_for_that_of_a_capture_with_other_cameras(tiny_case, run_folder):
    capture = recon.load_capture(tiny_case)
    assert recon.reconstruct(capture, run_folder, resume=True).summary["steps"] == 30
    moved = replace(capture, cameras=replace(capture.cameras, centres=capture.cameras.centres * 1.1))
    with pytest.raises(recon.InputError, match="other photos, bounds, cameras"):
        recon.reconstruct(moved, run_folder, resume=True)


def test_a_new_run_with_other_bounds_leaves_the_earlier_one_its_placement(tiny, run_folder, trained):
    assert tiny(run_folder, "--set", "dataset.sphere_scale=1.2", "--end_iter", 0).status == 0
    earlier, first, now = (root / "placement.json" for root in (run_folder / "earlier" / "1", trained, run_folder))
    assert earlier.read_bytes() == first.read_bytes() != now.read_bytes()


def test_going_on_with_a_harmless_change_keeps_what_loading_found(tiny, run_folder):
    (model := run_folder / "sparse" / "0").mkdir(parents=True)
    assert tiny(run_folder, "--is_continue", "--set", "dataset.millimetres_per_unit=2", "--end_iter", 31).status == 0
    assert '"millimetres_per_unit": 2' in (run_folder / "placement.json").read_text() and model.is_dir()
    assert Folder(run_folder).finished()["steps"] == 31 and not list(run_folder.glob(".input.*"))


def test_loading_does_not_replace_a_users_colmap_model(tiny_case, tmp_path):
    (tmp_path / "sparse" / "0").mkdir(parents=True)
    with pytest.raises(recon.InputError, match="would replace its sparse"):
        load_capture(tiny_case / "image", cache=tmp_path)


def test_data_dir_applies_to_names_and_not_to_paths(case, tmp_path):
    (listed := tmp_path / "public" / case.name).mkdir(parents=True)
    settings = settings_from({"dataset.data_dir": f"{listed.parent}/CASE_NAME"})
    assert (Experiment(case.name, settings).source(), Experiment(str(case), settings).source()) == (listed, case)
