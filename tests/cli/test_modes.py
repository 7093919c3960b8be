"""Every mode, on one trained run."""

import json
import shlex

import cv2
import numpy as np
import pytest
import trimesh

from benchmarks.tiny import CONF, SCENE
from recon.experiment.budget import Plan
from recon.experiment.folder import Folder
from recon.experiment.outputs import write_json
from recon.scenes.catalogue import SCENES


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_mesh_is_the_scenes_surface_in_its_own_frame(trained, tiny_case):
    mesh = trimesh.load_mesh(trained / "mesh.ply", process=False)
    truth = np.load(tiny_case / "truth.npz")["vertices"]
    assert mesh.is_watertight and mesh.volume > 0
    assert np.median(np.abs(SCENE.shape.distance(mesh.vertices[mesh.vertices[:, 2] > 5]))) < 0.7  # a pixel is 1.3 mm
    assert mesh.bounds == pytest.approx(np.array([truth.min(0), truth.max(0)]), abs=6)
    red, _, blue = mesh.visual.vertex_colors[:, :3].mean(0)
    assert red > blue + 15  # sandstone


def test_a_run_leaves_neus_files_and_a_summary(trained):
    assert names(trained / "checkpoints") == ["ckpt_000020.pth", "ckpt_000030.pth"]
    assert (names(trained / "meshes"), names(trained / "previews")) == (["00000030.ply"], ["00000020.ply"])
    assert "00000020_0_0.png" in names(trained / "validations_fine") == names(trained / "normals")
    assert (trained / "print.3mf").is_file() and not list(trained.rglob("*.partial*"))
    summary = json.loads((trained / "summary.json").read_text())
    assert (summary["steps"], summary["views"], summary["failure"]) == (30, 12, None)
    assert summary["faces"] == len(trimesh.load_mesh(trained / "mesh.ply", process=False).faces)
    assert 0 < summary["rays"] <= 30 * 512 and summary["psnr"] > 19
    assert summary["seconds"].pop("total") == pytest.approx(sum(summary["seconds"].values()), abs=0.1)


def test_the_next_command_that_a_run_prints_works(tiny, command, run_folder, tmp_path):
    last = tiny(run_folder, "--is_continue").out.splitlines()[-1]
    assert command(*shlex.split(last)[2:]).status == 0
    assert trimesh.load_mesh(tmp_path / "tiny case é.stl").extents[2] == pytest.approx(100)


def test_the_next_command_keeps_a_known_size_and_a_failed_runs_mesh_comes_with_a_warning(tiny, run_folder):
    folder = Folder(run_folder)
    write_json(folder.summary, folder.finished() | {"millimetres_per_unit": 1})
    assert tiny(run_folder, "--is_continue").out.endswith(".stl'\n")
    write_json(folder.summary, folder.finished() | {"failure": "It fits no photo."})
    assert "a run that failed. It fits no photo." in tiny(run_folder, "--mode", "export", "--output", "a.stl").err


def test_without_masks_the_table_is_not_meshed_and_later_modes_remember(tiny, tmp_path):
    assert tiny(root := tmp_path / "run", "--no_masks", "--end_iter", 10).status == 0
    assert Folder(root).finished()["masks"] is False
    assert Folder(root).finished()["size"] == pytest.approx([115, 81, 84], abs=15)
    assert tiny(root, "--mode", "validate_image").status == 0


def test_a_finer_mesh_becomes_the_result(tiny, run_folder):
    before = Folder(run_folder).finished()["faces"]
    assert tiny(run_folder, "--mode", "validate_mesh", "--mesh_resolution", 96).status == 0
    faces = len(trimesh.load_mesh(run_folder / "mesh.ply", process=False).faces)
    assert faces == Folder(run_folder).finished()["faces"] == pytest.approx(4 * before, rel=0.1)


@pytest.mark.parametrize(
    ("flags", "written"),
    [
        (["--mesh_resolution", 24], "previews/00000030_resolution24.ply"),
        (["--mcube_threshold", 0.03], "meshes/00000030_threshold0.03.ply"),
        (["--ckpt_name", "ckpt_000020.pth"], "meshes/00000020.ply"),
    ],
)
def test_any_other_mesh_leaves_the_result_alone(tiny, run_folder, trained, flags, written):
    assert str(run_folder / written) in tiny(run_folder, "--mode", "validate_mesh", *flags).out
    for name in ("mesh.ply", "meshes/00000030.ply", "summary.json"):
        assert (run_folder / name).read_bytes() == (trained / name).read_bytes()
    shrunk = trimesh.load_mesh(run_folder / written).volume / trimesh.load_mesh(trained / "mesh.ply").volume
    assert (shrunk < 0.9) == ("--mcube_threshold" in flags)


def test_validate_image_puts_the_render_above_the_photo(tiny, run_folder, tiny_case):
    assert tiny(run_folder, "--mode", "validate_image", "--image_idx", 5, "--image_resolution", 1).status == 0
    render, photo = np.split(cv2.imread(run_folder / "validations_fine" / "00000030_0_5.png").astype(int), 2)
    given, mask = (cv2.imdecode(np.fromfile(tiny_case / kind / "005.png", np.uint8), 1) for kind in ("image", "mask"))
    assert np.array_equal(photo, given)
    assert np.abs(render - photo)[mask > 127].mean() < 25 and render[mask == 0].mean() < 3


def test_interpolate_writes_a_film_there_and_back(tiny, run_folder):
    assert tiny(run_folder, "--mode", "interpolate_0_3", "--image_resolution", 4).status == 0
    film = cv2.VideoCapture(run_folder / "render" / "00000030_0_3.mp4")
    frames = np.array([film.read()[1] for _ in range(120)], int)
    assert np.abs(frames[0] - frames[119]).mean() < 0.5 * np.abs(frames[0] - frames[59]).mean()


def test_evaluate_scores_the_mesh_and_the_photos_held_out(tiny, tmp_path):
    pytest.importorskip("open3d")
    assert tiny(root := tmp_path / "run", "--set", "train.hold_out=6").status == 0
    scores = json.loads(tiny(root, "--mode", "evaluate", "--set", "evaluate.samples=5000").out)
    assert scores["chamfer"] < 1.2 and scores["held_out"]["psnr"] > 17
    assert scores["held_out"]["photos"] == ["000.png", "006.png"] and Folder(root).finished()["views"] == 10


def test_saved_edits_shape_every_export_until_a_flag_or_a_new_run_says_otherwise(tiny, run_folder, tmp_path):
    def exported(*flags):
        assert tiny(run_folder, "--mode", "export", "--output", "a.stl", *flags).status == 0
        return json.loads((tmp_path / "a.stl.json").read_text())

    Folder(run_folder).edits.write_text("export { length_mm = 70, up = [1, 0, 1e-06], front = [0, 0, 1] }")
    assert max((report := exported())["size_mm"]) == pytest.approx(70) and list(report["edits"]) == ["up", "front"]
    mesh = trimesh.load_mesh(Folder(run_folder).mesh, process=False)
    trimesh.Trimesh(mesh.vertices, mesh.faces[:-200]).export(tmp_path / "open.obj")
    report = exported("--input", "open.obj", "--height_mm", 30, "--set", "export.up=[0,0,1]")
    assert report["size_mm"][2] == pytest.approx(30) and report["edits"] == {"up": [0, 0, 1]}
    assert trimesh.load_mesh(tmp_path / "a.stl").is_volume
    assert "would replace" in tiny(run_folder, "--mode", "export", "--input", "a.stl", "--output", "a.stl").err
    Folder(run_folder).set_aside_run()
    assert Folder(run_folder).saved_edits() == {} and (run_folder / "earlier" / "1" / "edits.conf").is_file()


def test_fit_learns_an_image_and_keeps_the_earlier_fit(command, tiny_case, tmp_path):
    flags = ["--mode", "fit", "--input", tiny_case / "image" / "000.png", "--set", "fit.batch_size=512"]
    assert command(*flags, "--end_iter", 2).status == command(*flags, "--end_iter", 150).status == 0
    root = tmp_path / "exp" / "000" / "fit" / "default"
    earlier, later = (json.loads((folder / "summary.json").read_text()) for folder in (root / "earlier" / "1", root))
    assert (earlier["steps"], later["steps"]) == (2, 150) and later["psnr"] > earlier["psnr"] + 3
    assert (root / "decoded.png").is_file() and (root / "earlier" / "1" / "model.pth").is_file()


def test_a_published_baseline_runs_through_the_same_command(tiny, tmp_path):
    (conf := tmp_path / "small.conf").write_text("""include "neus.conf"
        model.sdf_network { d_hidden = 64, n_layers = 2, skip_in = [] }
        model.rendering_network { d_hidden = 16, n_layers = 1 }
        model.neus_renderer { n_samples = 8, n_importance = 8, up_sample_steps = 1, n_outside = 0 }
        train { end_iter = 2, batch_size = 32, validate_resolution_level = 8 }
        mesh.resolution = 32
        export.grid_faces = 10000""")
    assert tiny(root := tmp_path / "run", "--conf", conf).status == 0
    assert Folder(root).finished()["patch_correlation"] is None and Folder(root).report.is_file()


def test_the_last_pictures_are_as_small_as_the_time_budget_asks(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("recon.experiment.train.plan_finish", lambda *given: Plan(given[-1].mesh, reduction=8))
    assert tiny(root := tmp_path / "run", "--end_iter", 0).status == 0
    assert cv2.imread(root / "normals" / "00000000_0_0.png").shape[1] == SCENE.size[0] // 8


def test_marker_sheet_needs_no_case(command, tmp_path):
    assert command("--mode", "marker_sheet").status == 0
    assert (tmp_path / "marker_sheet.pdf").read_bytes().startswith(b"%PDF")


def test_a_generated_case_goes_to_the_default_folder(command, tmp_path, monkeypatch):
    monkeypatch.setitem(SCENES, "demo", SCENE)
    assert command("--case", "demo", "--conf", CONF, "--end_iter", 0).status == 0
    assert Folder(tmp_path / "exp" / "demo" / "tiny").finished()["steps"] == 0
