import numpy as np

from recon.mesh.frustums import frustums


def test_a_frustum_ends_at_the_corners_of_its_picture(make_capture):
    cameras = make_capture().cameras
    points, lines = frustums(cameras)
    np.testing.assert_allclose(points[lines[24:28, 0]], cameras.centres[[3] * 4])
    pixels, depths = cameras.select([3]).project(points[lines[24:28, 1]])
    np.testing.assert_allclose(pixels[0] + 0.5, [[0, 0], [256, 0], [256, 256], [0, 256]], atol=1e-9)
    assert (depths > 0).all()
