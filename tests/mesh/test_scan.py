import numpy as np
import pytest
import trimesh

from recon.mesh.lattice import Lattice
from recon.mesh.scan import Scan


def scan_of(mesh, resolution=40):
    return Scan.of(np.array(mesh.vertices), np.array(mesh.faces), Lattice.over(-np.ones(3), np.ones(3), resolution))


def test_samples_of_a_ball_add_up_to_its_area():
    scan = scan_of(trimesh.creation.icosphere(4, 0.8))
    assert scan.areas.sum() == pytest.approx(4 * np.pi * 0.8**2, rel=0.01)
    assert scan.open_share == 0


def test_distances_near_a_slanted_plane_are_exact():
    turn = trimesh.transformations.rotation_matrix(0.9, [1, 2, 0.5])
    scan = scan_of(trimesh.creation.box([40, 40, 20]).apply_translation([0, 0, -10]).apply_transform(turn))
    nodes = scan.lattice.all_positions()[10:-10, 10:-10, 10:-10].reshape(-1, 3)
    nodes = nodes[np.abs(nodes @ turn[:3, 2]) < 0.05]
    np.testing.assert_allclose(scan.signed_distance(nodes), nodes @ turn[:3, 2], atol=2e-4)


def test_lines_through_edges_and_corners_are_counted_once():
    scan = scan_of(trimesh.creation.box([1.05] * 3).subdivide_to_size(0.2))
    assert scan.open_share == 0
    assert len(scan.keys) == 6 * 21**2


@pytest.mark.parametrize(("thickness", "is_thin"), [(0.09, True), (0.11, False)])
def test_a_slanted_wall_is_measured_along_its_normal(thickness, is_thin):
    wall = trimesh.creation.box([1.2, 1.2, thickness]).apply_transform(
        trimesh.transformations.euler_matrix(0.7, 0.6, 0)
    )
    # All but the wall's rim, and what is next to it.
    assert scan_of(wall).thin_share(0.1) == pytest.approx(0.8 * is_thin, rel=0.1)
