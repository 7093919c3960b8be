"""What the user made or edited is kept, and what they share names none of their folders."""

import errno
import json
import shutil
from pathlib import Path

import pytest
import trimesh

from recon.experiment.folder import Folder

SMALL_OBJ = ["--mode", "export", "--max_faces", 300, "--set", "export.texture_size=256", "--output"]


def test_an_edited_mesh_outlasts_remeshing(tiny, run_folder):
    trimesh.creation.box().export(mesh := run_folder / "mesh.ply")
    edited = mesh.read_bytes()
    for resolution in (48, 60):
        assert "is kept" in tiny(run_folder, "--mode", "validate_mesh", "--mesh_resolution", resolution).err
    assert mesh.read_bytes() == edited and len(trimesh.load_mesh(run_folder / "meshes/00000030.ply").faces) > 1000


@pytest.mark.parametrize(
    ("mode", "name"), [("validate_mesh", "meshes/00000030.ply"), ("validate_image", "normals/00000030_0_0.png")]
)
def test_only_an_edited_file_is_set_aside(tiny, run_folder, mode, name):
    assert tiny(run_folder, "--mode", mode).status == 0 and not (run_folder / "earlier").exists()
    (run_folder / name).write_text("mine")
    assert tiny(run_folder, "--mode", mode).status == 0
    assert (run_folder / "earlier/1" / name).read_text() == "mine" and (run_folder / name).stat().st_size > 100


def test_an_export_replaces_only_its_own_unedited_companions(tiny, run_folder, tiny_case, tmp_path):
    pytest.importorskip("xatlas")
    case = shutil.copytree(tiny_case, tmp_path / "case")
    folder, mine = case / "image", ["vase.mtl", "vase.obj.json"]
    with Folder(run_folder).conf.open("a") as conf:
        conf.write("export.hollow_mm = 2\n")  # remembered for prints, and no obstacle here

    def export():
        assert tiny(run_folder, "--case", case, *SMALL_OBJ, folder / "vase.obj").status == 0
        assert all((folder / name).read_text() == "{}" for name in mine)
        return sorted(path.name for path in folder.glob("vase*"))

    for name in mine:
        (folder / name).write_text("{}")
    assert export() == export() and "mtllib vase_2.mtl" in (folder / "vase.obj").read_text()
    assert json.loads((folder / "vase.obj_2.json").read_text())["file"] == "vase.obj"
    (folder / "vase_2_colour.png").write_text("{}")
    mine.append("vase_2_colour.png")
    assert "vase_3_colour.png" in export()


def test_the_default_marker_sheet_replaces_nothing(command, tmp_path):
    (tmp_path / "marker_sheet.pdf").write_text("mine")
    assert command("--mode", "marker_sheet").out.strip() == "marker_sheet_2.pdf"
    assert (tmp_path / "marker_sheet.pdf").read_text() == "mine"


def test_no_file_of_a_run_holds_an_absolute_path(tiny, run_folder, trained, tiny_case):
    pytest.importorskip("open3d")
    assert tiny(run_folder, "--mode", "evaluate", "--set", "evaluate.samples=1000").status == 0
    assert tiny(run_folder, "--mode", "export", "--output", run_folder / "a.3mf").status == 0
    files, home = [path for path in run_folder.rglob("*") if path.is_file()], str(trained.parent).encode()
    assert [path.name for path in files if home in path.read_bytes()] == []


def test_the_recorded_conf_finds_its_run_wherever_that_is(command, run_folder, tiny_case):
    outcome = command("--case", tiny_case, "--conf", run_folder / "recording/config.conf", "--mode", "validate_mesh")
    assert str(run_folder / "mesh.ply") in outcome.out


def test_a_disk_that_fills_with_the_print_fails_the_run_and_leaves_the_rest(tiny, tmp_path, monkeypatch):
    def write_bytes(path, content, write=Path.write_bytes):
        if path.suffix == ".3mf":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    outcome, folder = tiny(tmp_path / "run", "--end_iter", 0), Folder(tmp_path / "run")
    assert outcome.status == 1 and "No space" in outcome.err and "print.3mf" in outcome.err
    assert folder.finished() and folder.report.is_file() and not list(folder.root.glob("*print*"))
    assert tiny(folder.root, "--mode", "export", "--output", "a.3mf").status == 1
