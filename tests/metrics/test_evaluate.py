import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.metrics.evaluate import evaluate_mesh
from recon.metrics.geometry import read_geometry
from recon.metrics.settings import EvaluationSettings
from recon.scenes.rig import directions, framing

JUDGE = Path(__file__).parents[3] / "shared" / "score.py"


def ball(radius=50.0, centre=(0, 0, 0)):
    return trimesh.creation.icosphere(4, radius).apply_translation(centre)


@pytest.fixture
def score(tmp_path):
    def run(mesh, reference, suffix=".ply", capture=None, **settings):
        mesh.export(tmp_path / "mesh.ply")
        reference.export(tmp_path / f"référence 1{suffix}")
        settings = EvaluationSettings(str(tmp_path / f"référence 1{suffix}"), samples=20_000, **settings)
        return evaluate_mesh(tmp_path / "mesh.ply", settings, capture=capture, error_mesh=tmp_path / "error.ply")

    return run


@pytest.mark.parametrize("suffix", [".ply", ".OBJ", ".stl", ".glb"])
def test_concentric_balls(score, suffix):
    scores = json.loads(json.dumps(score(ball(50.3), ball(), suffix)))
    assert [scores[name] for name in ("chamfer", "accuracy", "completeness")] == pytest.approx([0.3] * 3, abs=1e-3)
    assert (scores["f_score"], scores["stray"]) == (1, 0) and scores["normal_deg"] < 0.2


def test_scores_are_millimetres_whatever_the_unit(score, caplog):
    scores = score(ball(0.051), ball(0.05), unit_mm=1000)
    assert scores["chamfer"] == pytest.approx(1, abs=0.01) and scores["f_score"] == 0 and not caplog.text
    score(ball(0.051), ball(0.05))
    assert "evaluate.unit_mm" in caplog.text


def test_a_floater_is_stray_capped_and_red(score, tmp_path):
    scores = score(ball() + ball(25, (200, 0, 0)), ball())
    assert scores["stray"] == pytest.approx(0.2, abs=1e-3) and scores["accuracy"] == pytest.approx(4, abs=0.02)
    assert scores["completeness"] < 1e-3 and scores["f_score"] == pytest.approx(1.6 / 1.8, abs=1e-3)
    coloured = trimesh.load(tmp_path / "error.ply", process=False)
    strongest = coloured.visual.vertex_colors[:, :3].argmax(1)
    assert np.array_equal(strongest, np.where(coloured.vertices[:, 0] > 100, 0, 2))


def test_inside_out_shows_in_the_normals(score):
    assert score(trimesh.Trimesh(ball().vertices, ball().faces[:, ::-1]), ball())["normal_deg"] > 179


def test_against_a_cloud(score):
    scores = score(ball(), trimesh.PointCloud(ball(53).vertices))
    assert scores["completeness"] == pytest.approx(3, abs=0.01) and 3 < scores["accuracy"] < 3.6
    assert "normal_deg" not in scores


def test_alignment_undoes_a_similarity_despite_extra_geometry(score):
    box = trimesh.creation.box((80, 50, 30)) + ball(15, (20, 10, 35))
    motion = np.eye(4)
    motion[:3] = np.column_stack([1.02 * Rotation.from_rotvec([0, 3, 4], degrees=True).as_matrix(), [2, -1, 3]])
    scores = score((box + ball(20, (120, 0, 0))).apply_transform(motion), box, align=True)
    assert scores["completeness"] < 1e-3
    assert (scores["alignment"]["scale"], scores["alignment"]["rotation_deg"]) == pytest.approx((1 / 1.02, 5), 1e-3)


def bracket():
    """A shape without symmetry."""
    return trimesh.creation.box((80, 50, 30)) + ball(15, (20, 10, 35)) + ball(8, (-50, -15, 0))


@pytest.mark.parametrize(("scale", "seed"), [(0.001, 0), (1, 1), (25.4, 2)])
def test_alignment_finds_any_pose_and_unit(score, caplog, scale, seed):
    motion = np.eye(4)
    motion[:3] = scale * np.column_stack([Rotation.random(random_state=seed).as_matrix(), [300, -100, 50]])
    mesh = bracket().apply_transform(motion)
    scores = score(mesh, bracket(), align=True)
    assert scores["chamfer"] < 0.01 and scores["alignment"]["scale"] == pytest.approx(1 / scale, 1e-3)
    assert not caplog.text
    score(mesh, bracket())
    assert "evaluate.align" in caplog.text


def test_alignment_neither_turns_a_symmetric_object_round_nor_blows_up_a_wrong_one(score):
    box = trimesh.creation.box((80, 50, 30))
    assert score(box.copy().apply_translation((1, 2, 0)), box, align=True)["alignment"]["rotation_deg"] < 0.01
    assert score(bracket(), trimesh.creation.box((1, 1, 1)), align=True)["alignment"]["scale"] < 0.1


def test_the_cameras_follow_an_aligned_mesh(score):
    cameras = framing(np.zeros(3), 1, 4 * directions(np.arange(6) * 60.0, np.full(6, 60.0)), (64, 48))
    to_world = trimesh.transformations.scale_and_translate(70, (900, 0, 0))
    capture = Capture(tuple("abcdef"), cameras, np.zeros((6, 48, 64, 3), np.uint8), None, to_world)
    mesh = bracket().apply_translation((900, 0, 0))
    assert score(mesh, bracket(), capture=capture, seen_only=True, align=True)["chamfer"] < 0.01


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("headed.XYZ", b"//X Y Z\r\n3\r\n1 2 3\r\n\r\n4 5 6\r\n-7 8 9\r\n"),
        ("sheet.xyz", b"\xef\xbb\xbf1;2;3;255\n4;5;6;255\n-7;8;9;255\n"),
        ("commas.xyz", b"x,y,z\n1, 2, 3\n4, 5, 6\n-7, 8, 9"),
        ("windows.obj", b"\xef\xbb\xbfv 1 2 3\r\nv\t4\t5\t6\r\n# caf\xe9\r\nv -7 8 9\r\nf 1 2 3\r\n"),
    ],
)
def test_text_files_as_other_programs_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_geometry(tmp_path / name).vertices.tolist() == [[1, 2, 3], [4, 5, 6], [-7, 8, 9]]


def test_agreement_ignores_what_no_camera_saw(score):
    cameras = framing(np.zeros(3), 1, 4 * directions(np.arange(6) * 60.0, np.full(6, 60.0)), (64, 48))
    to_world = np.array([[0, -60, 0, 300], [60, 0, 0, 0], [0, 0, 60, 0], [0, 0, 0, 1.0]])
    capture = Capture(tuple("abcdef"), cameras, np.zeros((6, 48, 64, 3), np.uint8), None, to_world)
    whole, flattened = ball(centre=(300, 0, 0)), ball(centre=(300, 0, 0))
    flattened.vertices[:, 2] = np.maximum(flattened.vertices[:, 2], -20)
    assert score(flattened, whole)["chamfer"] > 2
    assert score(flattened, whole, capture=capture, seen_only=True)["chamfer"] < 1e-3
    flattened.vertices[:, 2] = np.minimum(flattened.vertices[:, 2], 40)
    assert score(flattened, whole, capture=capture, seen_only=True)["chamfer"] > 0.5


@pytest.fixture
def case(tmp_path):
    """A ball on the table with an unseen side, and a mesh that is wrong there, on the table and a little everywhere."""
    truth, mesh = ball(centre=(0, 0, 50)), ball(50.2)
    np.savez(tmp_path / "truth.npz", vertices=truth.vertices, faces=truth.faces, seen=truth.triangles_center[:, 0] < 20)
    mesh.vertices[mesh.vertices[:, 0] > 30] *= 1.1
    (mesh.apply_translation((0, 0, 50)) + trimesh.creation.box((100, 100, 2))).export(tmp_path / "mesh.ply")
    return tmp_path


def test_a_truth_excuses_the_table_and_unseen_faces(case):
    scores = evaluate_mesh(case / "mesh.ply", EvaluationSettings(samples=20_000), case)
    assert scores["chamfer"] == pytest.approx(0.2, abs=0.005) and scores["stray"] == 0


@pytest.mark.skipif(not JUDGE.exists(), reason="../shared/score.py is absent")
def test_agrees_with_the_reference_scorer(case):
    mesh = trimesh.load(case / "mesh.ply") + ball(8, (0, 55, 50))
    mesh.vertices += np.random.default_rng(0).normal(0, 0.2, mesh.vertices.shape)
    mesh.export(case / "mesh.ply")
    theirs = json.loads(subprocess.check_output([sys.executable, JUDGE, case, case / "mesh.ply"]))
    ours = evaluate_mesh(case / "mesh.ply", EvaluationSettings(samples=100_000), case)
    for name in ("chamfer", "accuracy", "completeness", "stray", "normal_deg"):
        assert ours[name] == pytest.approx(theirs[name], rel=0.03)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("bad.ply", b"not a mesh", "cannot be read"),
        ("bad.xyz", b"1,5 2,5 3,5\n", "cannot be read"),
        ("bad.xyz", b"x y z\n", "three numbers"),
        ("bad.npz", b"", "cannot be read"),
        ("bad.obj", b"# empty\n", "no 3D points"),
        ("bad.obj", b"v 0 0 nan\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "not finite"),
        ("bad.obj", b"v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "any area"),
    ],
)
def test_bad_references(case, name, content, message):
    (case / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        evaluate_mesh(case / "mesh.ply", EvaluationSettings(str(case / name)))


def test_what_is_missing_is_named(case, monkeypatch):
    with pytest.raises(InputError, match=r"evaluate\.reference"):
        evaluate_mesh(case / "mesh.ply", EvaluationSettings(), case / "elsewhere")
    with pytest.raises(InputError, match="needs cameras"):
        evaluate_mesh(case / "mesh.ply", EvaluationSettings(seen_only=True), case)
    monkeypatch.setitem(sys.modules, "open3d", None)
    with pytest.raises(InputError, match=r"\[evaluate\]"):
        evaluate_mesh(case / "mesh.ply", EvaluationSettings(), case)


@pytest.mark.parametrize("settings", [{"unit_mm": 0}, {"samples": 0}, {"cap_mm": 1}, {"dtu_dir": "a", "align": True}])
def test_bad_settings(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        EvaluationSettings(**settings)
