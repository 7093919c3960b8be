import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from trimesh import transform_points
from trimesh.transformations import compose_matrix

from recon.geometry.bounds import Sphere, clusters, focus
from recon.geometry.epipolar import epipolar_angles, meet_ahead, ray_directions, triangulate
from recon.geometry.lens import Distortion, turning
from recon.geometry.planes import heights, largest_plane
from recon.geometry.vectors import unit
from recon.scenes.rig import framing

randoms = st.integers(0, 2**32).map(np.random.default_rng)


@given(randoms)
def test_rays_through_projections_meet_at_their_points(random):
    centre = 100 * random.normal(size=3)
    cameras = framing(centre, 1, 5 * unit(random.normal(size=(4, 3))), (80, 60))
    points = centre + random.uniform(-1, 1, (6, 3))
    rays = np.array([ray_directions(cameras, view, pixels) for view, pixels in enumerate(cameras.project(points)[0])])
    views, groups = np.indices((4, 6)).reshape(2, -1)
    assert triangulate(cameras.centres[views], rays.reshape(-1, 3), groups)[0] == pytest.approx(points, abs=1e-6)
    assert focus(cameras) == pytest.approx(centre, abs=1e-6)
    baseline = cameras.centres[1] - cameras.centres[0]
    assert epipolar_angles(baseline, *rays[:2]) == pytest.approx(0, abs=1e-9)
    assert meet_ahead(baseline, *rays[:2]).all() and not meet_ahead(-baseline, *rays[:2]).any()


@given(randoms)
def test_transformed_cameras_take_the_same_photos_of_the_moved_scene(random):
    cameras, points = framing(np.zeros(3), 1, 5 * unit(random.normal(size=(4, 3))), (80, 60)), random.random((6, 3))
    motion = compose_matrix([3] * 3, angles=random.normal(size=3), translate=random.normal(size=3))
    pixels, depths = cameras.transformed(motion).project(transform_points(points, motion))
    assert pixels == pytest.approx(cameras.project(points)[0])
    assert depths == pytest.approx(3 * cameras.project(points)[1])


def test_the_epipolar_angle_is_the_tilt_out_of_the_plane():
    tilted = np.array([[0, np.sin(0.01), np.cos(0.01)]])
    assert abs(epipolar_angles(np.array([3.0, 0, 0]), np.array([[0, 0, 1.0]]), tilted)) == pytest.approx(np.sin(0.01))


@pytest.mark.parametrize("turns", range(-1, 5))
def test_turning_follows_rot90(turns):
    image = np.arange(15).reshape(3, 5)
    x, y, _ = (turning((5, 3), turns) @ [4, 1, 1]).astype(int)
    assert min(x, y) >= 0 and np.rot90(image, turns)[y, x] == image[1, 4]


def test_a_fisheye_maps_angles_to_radii():
    lens, ideal = Distortion("OPENCV_FISHEYE", (0, 0, 0, 0)), np.array([[1.0, 0]])
    assert lens.apply(ideal)[0] == pytest.approx([np.pi / 4, 0]) and lens.remove(lens.apply(ideal)) == pytest.approx(
        ideal
    )


@given(randoms)
def test_the_largest_plane_is_found_among_outliers(random):
    normal, points = unit(random.normal(size=3)), random.uniform(-1, 1, (300, 3))
    points[:100] -= np.outer(points[:100] @ normal - 0.2, normal)
    assert np.abs(heights(largest_plane(points, 0.005, random), points[:100])).max() < 0.005


def test_a_sphere_is_nearly_the_smallest():
    points = np.r_[np.eye(3), -np.eye(3), np.full((500, 3), 0.5)] + 7
    sphere = Sphere.around(points)
    assert 1 <= sphere.radius < 1.02 and sphere.holds(points, 1.0001).all()


def test_a_thin_bridge_does_not_join_clusters():
    blob = np.random.default_rng(0).uniform(0, 1, (900, 3))
    labels = clusters(np.r_[blob, blob + np.array([3, 0, 0]), np.linspace((1, 0.5, 0.5), (3, 0.5, 0.5), 9)], 0.3)
    assert np.sort(np.bincount(labels))[-2:] == pytest.approx([900, 900], abs=10)
