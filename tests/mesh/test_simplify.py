import numpy as np
import pytest
import trimesh

from recon.mesh.intersections import crossing_faces
from recon.mesh.simplify import _untangle, simplify


def test_crossing_faces_are_those_that_open3d_finds():
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    random = np.random.default_rng(0)
    sizes = 0.02 * 20 ** random.random((400, 1, 1))
    vertices = (random.random((400, 1, 3)) + sizes * random.normal(size=(400, 3, 3)) / 2).reshape(-1, 3)
    faces = np.arange(1200).reshape(-1, 3)
    soup = open3d.geometry.TriangleMesh(open3d.utility.Vector3dVector(vertices), open3d.utility.Vector3iVector(faces))
    expected = np.unique(np.asarray(soup.get_self_intersecting_triangles()))
    assert 50 < len(expected) < 350
    np.testing.assert_array_equal(np.flatnonzero(crossing_faces(vertices, faces)), expected)


@pytest.mark.parametrize(("low", "crosses"), [(-1, True), (0.1, False)])
def test_faces_with_a_common_corner_can_cross(low, crosses):
    vertices = np.array([[0, 0, 0], [4, 0, 0], [0, 4, 0], [1, 1, low], [1, 1, 1]], float)
    assert crossing_faces(vertices, np.array([[0, 1, 2], [0, 3, 4]])).tolist() == [crosses] * 2


def test_a_vertex_pushed_through_its_neighbours_is_brought_back():
    ball = trimesh.creation.icosphere(3)
    vertices, faces = np.array(ball.vertices), np.array(ball.faces)
    vertices[0] *= -1.2
    assert crossing_faces(vertices, faces).any()
    mended = _untangle(vertices, faces, np.zeros(len(vertices), bool), -2, 1e-6)
    assert not crossing_faces(mended, faces).any()
    assert np.isclose(mended, ball.vertices).all(axis=1).mean() > 0.95


def test_vertices_that_rounding_would_weld_are_parted():
    boxes = trimesh.util.concatenate([trimesh.creation.box(bounds=[[low] * 3, [low + 1] * 3]) for low in (0, 1)])
    mended = _untangle(np.array(boxes.vertices), np.array(boxes.faces), np.zeros(16, bool), -2, 1e-6)
    assert len(np.unique(mended.astype(np.float32), axis=0)) == 16


@pytest.mark.parametrize("max_faces", [300, 5000])
def test_simplification_meets_the_count_and_keeps_the_shape_and_the_base(dome, max_faces):
    mesh = trimesh.Trimesh(*simplify(np.array(dome.vertices), np.array(dome.faces), max_faces), process=False)
    assert 0.8 * max_faces < len(mesh.faces) <= max_faces
    assert mesh.is_watertight and mesh.volume == pytest.approx(dome.volume, rel=10 / max_faces)
    on_base = (mesh.triangles[..., 2] == dome.bounds[0, 2]).all(axis=1)
    assert mesh.area_faces[on_base].sum() == pytest.approx(np.pi * 500, rel=0.12)
