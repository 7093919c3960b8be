import numpy as np
import pytest
import trimesh
from scipy.ndimage import map_coordinates
from skimage.measure import marching_cubes

from recon.errors import InputError
from recon.mesh.extract import extract_surface

BOX = (-np.ones(3), np.ones(3))


def ball(points, centre=(0, 0, 0), radius=0.7):
    return np.linalg.norm(points - np.float32(centre), axis=1) - radius


def assert_closed(mesh):
    assert mesh.is_watertight and mesh.is_winding_consistent
    assert mesh.volume > 0 and mesh.area_faces.min() > 0
    assert len(np.unique(mesh.vertices.astype(np.float32), axis=0)) == len(mesh.vertices)


def test_vertices_lie_on_the_level_set_of_a_field_that_is_no_distance():
    mesh = extract_surface(lambda points: (points**2).sum(axis=1), *BOX, 40, level=0.49)
    assert_closed(mesh)
    errors = np.abs(np.linalg.norm(mesh.vertices, axis=1) - 0.7)
    assert np.median(errors) < 2e-5 and errors.max() < 0.011 * 2 / 40


def test_a_solid_that_meets_the_box_is_closed_on_it():
    lower, upper = np.array([0, 0, 0]), np.array([2, 1.03, 0.7])
    mesh = extract_surface(lambda points: points[:, 2] - 0.4, lower, upper, 100)
    assert_closed(mesh)
    np.testing.assert_allclose(mesh.bounds, [lower, [2, 1.03, 0.4]], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_noise_with_exact_zeros_gives_a_manifold(seed):
    noise = np.random.default_rng(seed).integers(-2, 2, (24, 24, 24)).astype(float)
    mesh = extract_surface(lambda points: map_coordinates(noise, points.T, order=1), [-0.5] * 3, [23.5] * 3, 24)
    assert_closed(mesh)


def test_the_mesh_is_that_of_dense_marching_cubes():
    def field(points):
        return np.maximum(ball(points), np.sin(9 * points).sum(axis=1) / 9)

    axis = (np.arange(130) + 0.5) / 65 - 1
    grid = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), axis=-1).astype(np.float32)
    vertices, faces, *_ = marching_cubes(field(grid.reshape(-1, 3)).reshape(grid.shape[:3]), 0, method="lorensen")
    dense = trimesh.Trimesh(vertices / 65, faces, process=False)
    mesh = extract_surface(field, *BOX, 130)
    assert len(mesh.faces) == len(dense.faces)
    assert mesh.volume == pytest.approx(dense.volume, rel=2e-3)


@pytest.mark.parametrize("slope", [0.5, 2])
def test_pieces_thinner_than_the_coarse_search_are_found(slope):
    centres = np.random.default_rng(0).uniform(-0.9, 0.9, (12, 3))

    def field(points):
        plate = np.maximum(np.abs(points[:, 2] - 0.9613) - 0.003, np.abs(points[:, :2]).max(axis=1) - 0.1)
        return slope * np.min([plate, *(ball(points, centre, 0.006) for centre in centres)], axis=0)

    mesh = extract_surface(field, *BOX, 512)
    assert_closed(mesh)
    assert mesh.euler_number == 2 * 13


def test_the_field_is_asked_about_few_points():
    counts = []

    def field(points):
        assert points.dtype == np.float32
        counts.append(len(points))
        return ball(points)

    mesh = extract_surface(field, *BOX, 256)
    assert sum(counts) < 65**3 + 3.5 * len(mesh.vertices)
    assert len(counts) < 40


def test_an_empty_field_gives_no_faces():
    assert len(extract_surface(lambda points: ball(points) + 1, *BOX, 100).faces) == 0


def test_bad_fields_and_resolutions_are_refused():
    with pytest.raises(FloatingPointError):
        extract_surface(lambda points: ball(points) * np.nan, *BOX, 8)
    with pytest.raises(InputError, match="resolution"):
        extract_surface(ball, *BOX, 100_000)
