import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat
from scipy.spatial.distance import cdist

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.metrics.dtu import lattice_samples, thin
from recon.metrics.evaluate import evaluate_mesh
from recon.metrics.geometry import Geometry
from recon.metrics.settings import EvaluationSettings
from recon.scenes.rig import framing


def square(x, z, side=10.0):
    corners = np.array([[0, 0, 0], [side, 0, 0], [side, side, 0], [0, side, 0]])
    return trimesh.Trimesh(np.add(corners, [x, 0, z]), [[0, 1, 2], [0, 2, 3]])


@pytest.fixture
def score(tmp_path):
    """Scan 7: a square at Z = 0, stray points under its table at Z = -5, and nothing observed past X = 15.5."""
    (tmp_path / "Points" / "stl").mkdir(parents=True)
    (tmp_path / "ObsMask").mkdir()
    cloud = np.mgrid[0:10:201j, 0:10:201j, 0:1].reshape(3, -1).T
    trimesh.PointCloud(np.vstack([cloud, cloud[::9] - [0, 0, 9]])).export(tmp_path / "Points/stl/stl007_total.ply")
    observed = np.zeros((50, 30, 60), bool)
    observed[:26] = True
    box = np.array([[-10, -10, -10], [40, 20, 50]], np.int16)
    savemat(tmp_path / "ObsMask/ObsMask7_10.mat", {"ObsMask": observed, "BB": box, "Res": 1})
    savemat(tmp_path / "ObsMask/Plane7.mat", {"P": np.array([[0], [0], [1], [5.0]])})

    def run(mesh, case="dtu_scan7", capture=None, **options):
        mesh.export(tmp_path / "mesh.ply")
        options = EvaluationSettings(dtu_dir=str(tmp_path), **options)
        return evaluate_mesh(tmp_path / "mesh.ply", options, tmp_path / case, capture, tmp_path / "error.ply")

    return run


def test_unobserved_far_and_buried_points_are_dropped(score):
    scores = score(square(0, 1) + square(16, 0) + square(0, 30))
    assert scores["accuracy"] == pytest.approx(1, abs=0.001) and scores["completeness"] == pytest.approx(1.01, abs=0.01)
    assert (scores["scan"], scores["culling"]) == (7, "none")


def test_the_largest_piece(score):
    mesh = square(0, 1) + square(0, 6, side=5)
    assert score(mesh)["accuracy"] == pytest.approx(0.8 * 1 + 0.2 * 6, abs=0.1)
    scores = score(mesh, dtu_largest_piece=True)
    assert scores["accuracy"] == pytest.approx(1, abs=0.001) and scores["culling"] == "largest piece only"


def test_masks_cull_beyond_their_dilation(score):
    cameras = framing(np.array([5, 5, 1.0]), 20, np.array([[0, -500, 0.0]]), (80, 80))  # 2 px a millimetre, edge on
    masks = np.zeros((1, 80, 80), np.uint8)
    masks[0, 39:41, 28:52] = 255
    capture = Capture(("a",), cameras, np.zeros((1, 80, 80, 3), np.uint8), masks, np.eye(4))
    mesh = square(0, 1) + square(0, 7)
    scores = score(mesh, capture=capture, dtu_dilation_px=9)
    assert scores["accuracy"] == pytest.approx(1, abs=0.001) and scores["culling"].endswith("dilated by 9 px")
    assert score(mesh, capture=capture, dtu_dilation_px=14)["accuracy"] == pytest.approx(4, abs=0.1)
    assert score(mesh, capture=capture, dtu_dilation_px=9, dtu_cull=False)["culling"] == "none"


@pytest.mark.parametrize(
    ("mesh", "case", "message"),
    [
        (square(0, 1), "scan8", "stl008_total.ply"),
        (square(0, 1), "skull", "evaluate.dtu_scan"),
        (square(900, 1), "scan7", "world frame"),
        (square(0, 1, side=5000), "scan7", "too much"),
    ],
)
def test_bad_input(score, mesh, case, message):
    with pytest.raises(InputError, match=message):
        score(mesh, case)


def test_samples_lie_on_the_faces_at_the_asked_density():
    mesh = square(0, 1, side=20)
    samples = lattice_samples(Geometry(mesh.vertices, mesh.faces), 0.2)
    assert len(samples) == pytest.approx(400 / 0.2**2, rel=0.03)
    assert samples.mean(0) == pytest.approx([10, 10, 1], abs=0.05)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 300), st.floats(0.01, 0.6))
def test_thinned_points_are_apart_and_cover_the_rest(count, spacing):
    points = np.random.default_rng(count).random((count, 3))
    kept = thin(points, spacing)
    assert (cdist(kept, kept) + np.eye(len(kept)) > spacing).all()
    assert cdist(points, kept).min(1).max() <= spacing
