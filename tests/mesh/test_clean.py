import numpy as np
import pytest
import trimesh

from recon.mesh.clean import remove_floaters


def cube(side, x=0.0, void=False):
    mesh = trimesh.creation.box([side] * 3).apply_translation([1e6 + x, 0, 0])
    mesh.visual.vertex_colors = [int(10 * side), 0, 0, 255]
    if void:
        mesh.invert()
    return mesh


def test_a_second_object_stays_while_voids_their_contents_and_crumbs_go():
    pieces = [cube(1, x=-20), cube(10), cube(8, void=True), cube(6), cube(5, x=20)]
    cleaned = remove_floaters(trimesh.util.concatenate(pieces))
    assert cleaned.is_watertight
    assert cleaned.volume == pytest.approx(10**3 + 5**3)
    np.testing.assert_array_equal(cleaned.visual.vertex_colors[:, 0], [100] * 8 + [50] * 8)


def test_an_empty_mesh_stays_empty():
    assert len(remove_floaters(trimesh.Trimesh()).faces) == 0
