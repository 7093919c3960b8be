"""A setting is obeyed and remembered, or else named."""

import json

import numpy as np
import pytest
import trimesh
from PIL import Image

import recon
from benchmarks.tiny import CONF
from recon.config.confs import read_assignment, read_conf
from recon.experiment.folder import Folder


@pytest.mark.parametrize("mode", ["validate_mesh", "export --output a.stl"])
def test_another_dataset_is_refused_before_anything_is_loaded(tiny, run_folder, monkeypatch, mode):
    monkeypatch.delattr(Folder, "newest")
    outcome = tiny(run_folder, "--mode", *mode.split(), "--set", "dataset.support=[0,0,1,-20]")
    assert outcome.status == 2 and "dataset.support shapes training" in outcome.err and "continue" not in outcome.err


def test_only_a_setting_without_effect_is_named(tiny, run_folder):
    flags = ["--set", "export.height_mm=50", "--set", "mesh.resolution=30", "--set", "train.end_iter=30"]
    assert (
        " export.height_mm has no effect on --mode validate_mesh"
        in tiny(run_folder, "--mode", "validate_mesh", *flags).err
    )
    assert "export.height_mm has no effect on a finished" in tiny(run_folder, "--is_continue", "--height_mm", 50).err


@pytest.mark.parametrize("up", [[1, 0, 0], [0, 0, -1]])
def test_up_overrules_the_table(tiny, run_folder, tmp_path, up):
    assert tiny(run_folder, "--mode", "export", "--output", "a.stl", "--set", f"dataset.up={up}").status == 0
    turned = np.array(json.loads((tmp_path / "a.stl.json").read_text())["world_to_file"])[:3, :3] @ up
    assert turned / np.linalg.norm(turned) == pytest.approx([0, 0, 1], abs=1e-6)
    assert trimesh.load_mesh(tmp_path / "a.stl").is_watertight


def test_what_training_was_given_is_remembered_and_photos_keep_their_numbers(tiny, tiny_case, tmp_path, monkeypatch):
    pytest.importorskip("open3d")
    trimesh.creation.icosphere(2, 50).export(tmp_path / "scan.ply")
    flags = [
        "evaluate.reference=scan.ply",
        "evaluate.samples=1000",
        "train.hold_out=4",
        "dataset.millimetres_per_unit=1",
    ]
    flags = [word for flag in flags for word in ("--set", flag)]
    assert tiny(root := tmp_path / "run", "--end_iter", 0, "--height_mm", 70, *flags).status == 0
    numbers = [int(path.stem.rpartition("_")[2]) for path in (root / "normals").iterdir()]
    assert sorted(numbers) == [0, 1, 3, 6, 9]  # the validation view, which is held out, and four that are not
    shown = np.split(np.asarray(Image.open(root / f"validations_fine/00000000_0_{max(numbers)}.png"), float), 2)[1]
    photos = [Image.open(path).resize(shown.shape[1::-1]) for path in sorted((tiny_case / "image").iterdir())]
    assert np.argmin([np.abs(shown - np.asarray(photo)).mean() for photo in photos]) == max(numbers)
    monkeypatch.chdir(tiny_case.parent)
    assert json.loads(tiny(root, "--mode", "evaluate").out)["reference"] == "scan.ply"
    run = recon.open_run(tiny_case, root)
    assert run.export(tmp_path / "a.stl").size_mm[2] == pytest.approx(70)
    assert run.export(tmp_path / "a.stl", scale=0.5).size_mm[2] == pytest.approx(42, abs=4)


def test_a_captures_settings_are_the_runs(tiny_case, tmp_path):
    capture = recon.load_capture(tiny_case, check_cameras=False, sphere_scale=1.1)
    with pytest.raises(recon.InputError, match="Give it to load_capture"):
        recon.reconstruct(capture, tmp_path, conf=CONF, settings={"dataset.use_masks": False})
    recon.reconstruct(capture, tmp_path, conf=CONF, settings={"train.end_iter": 0})
    assert Folder(tmp_path).recorded()["dataset.check_cameras"] is False
    assert recon.open_run(tiny_case, tmp_path).export(tmp_path / "a.stl").faces > 1000


@pytest.mark.parametrize("path", [r"C:\temp\new", r"\\server\runs\today", "D:\\my runs\\"])
@pytest.mark.parametrize("spell", [str, '"{}"'.format, json.dumps], ids=["bare", "quoted", "escaped"])
def test_a_windows_path_stays_as_typed(tmp_path, path, spell):
    (conf := tmp_path / "my.conf").write_text(f"general.base_exp_dir = {spell(path)}\ntrain.seed = 1\n")
    assert read_conf(conf) == {"general.base_exp_dir": path, "train.seed": 1}
    assert read_assignment(f"key={spell(path)}")[1] == path


@pytest.mark.parametrize(
    "flags", ["--height_mm 139,9", "--set export.height_mm=139,9", "--conf a.conf", "--conf b.conf"]
)
def test_a_decimal_comma_is_named(command, tmp_path, flags):
    (tmp_path / "a.conf").write_text("dataset.up = [0,0,1]\nexport.height_mm = 139,9\ntrain.seed = 1\n")
    (tmp_path / "b.conf").write_text("export {\n  height_mm = 139,9\n}\n")
    outcome = command("--case", "demo", *flags.split())
    assert outcome.status == 2 and "139,9 has a comma" in outcome.err
