import numpy as np
import pytest
import trimesh

from recon.mesh.ply import vertex_colours, write_ply


@pytest.mark.parametrize("offset", [0, 5e6])
@pytest.mark.parametrize("coloured", [False, True])
def test_a_mesh_reads_back_the_same_however_far_from_the_origin(tmp_path, offset, coloured):
    mesh = trimesh.creation.icosphere(2).apply_translation([offset, 0, 0])
    if coloured:
        mesh.visual.vertex_colors = np.random.default_rng(0).integers(0, 256, (len(mesh.vertices), 3), np.uint8)
    write_ply(mesh, tmp_path / "mesh.ply")
    read = trimesh.load_mesh(tmp_path / "mesh.ply", process=False)
    np.testing.assert_allclose(read.vertices, mesh.vertices, atol=1e-7, rtol=0)
    np.testing.assert_array_equal(read.faces, mesh.faces)
    np.testing.assert_array_equal(vertex_colours(read), vertex_colours(mesh))
