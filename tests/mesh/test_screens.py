import shutil
from dataclasses import replace

import numpy as np
import pytest
import trimesh

from benchmarks.check_export import gltf_faults, node_modules
from recon.exporting.export import export
from recon.printing.settings import ExportSettings

pytest.importorskip("embreex")
pytest.importorskip("xatlas")

SETTINGS = ExportSettings(grid_faces=60_000, max_faces=400, texture_size=512)


def paint(points):
    """Stripes 4 mm apart, much finer than the simplified mesh."""
    return 120 + 60 * np.sin(np.pi / 2 * points)


@pytest.fixture(scope="module")
def capture(make_capture):
    """Photos of the painted ball, whose exposures differ by up to a fifth."""
    capture = make_capture()
    cameras = capture.cameras
    pixels = np.dstack([*np.meshgrid(np.arange(256), np.arange(256)), np.ones((256, 256))])
    images = []
    for view, gain in enumerate(np.resize([0.8, 1.2], len(cameras))):
        rays = pixels @ np.linalg.inv(cameras.intrinsics[view]).T @ cameras.rotations[view]
        rays /= np.linalg.norm(rays, axis=2, keepdims=True)
        centre = 50 * cameras.centres[view]
        room = (rays @ centre) ** 2 - centre @ centre + 30**2
        points = centre - (rays @ centre + np.sqrt(np.abs(room)))[..., None] * rays
        images.append(np.where(room[..., None] > 0, gain * paint(points), 0))
    return replace(capture, images=np.uint8(np.rint(images)))


@pytest.fixture(scope="module")
def glb(dome, capture, tmp_path_factory):
    path = tmp_path_factory.mktemp("screens") / "dome.glb"
    return path, export(dome, capture, path, SETTINGS)


@pytest.fixture(scope="module")
def samples(glb):
    """Points of the file's upper half: the mesh, their faces, and a function that interpolates vertex values there."""
    (mesh,) = trimesh.load_scene(glb[0], process=False).geometry.values()
    faces = np.flatnonzero(mesh.triangles_center[:, 1] > 0.02).repeat(30)
    weights = np.random.default_rng(0).dirichlet([0.5] * 3, len(faces))
    return mesh, faces, lambda values: np.einsum("pk,pkc->pc", weights, values[mesh.faces[faces]])


def texels(image, uvs):
    return np.array(image)[((1 - uvs[:, 1]) * image.height).astype(int), (uvs[:, 0] * image.width).astype(int)]


def directions(glb, points):
    return trimesh.unitize(trimesh.transform_points(points, np.linalg.inv(glb[1].world_to_file)))


def test_the_file_is_in_metres_with_y_up(samples):
    np.testing.assert_allclose(samples[0].bounds, [[-0.03, 0, -0.03], [0.03, 0.05, 0.03]], atol=0.001)


def test_the_texture_has_the_photos_detail_without_their_exposures(glb, samples):
    mesh, _, at = samples
    colours = texels(mesh.visual.material.baseColorTexture, at(mesh.visual.uv))
    errors = np.abs(colours - paint(30 * directions(glb, at(mesh.vertices))))
    # Without the stripes the mean would be 38, and with one photo's exposure 24.
    assert errors.mean() < 7 and np.quantile(errors, 0.999) < 30


def test_the_base_is_plain(samples):
    mesh = samples[0]
    base = mesh.faces[(mesh.triangles[..., 1] < 1e-6).all(axis=1)]
    colours = texels(mesh.visual.material.baseColorTexture, mesh.visual.uv[base].mean(axis=1))
    assert len(base) > 5 and np.median(np.abs(colours - np.median(colours, axis=0))) <= 1


def test_the_normal_map_restores_the_ball(glb, samples):
    mesh, faces, at = samples
    corners, uvs = mesh.triangles[faces], mesh.visual.uv[mesh.faces[faces]]
    along_u = (np.linalg.pinv(uvs[:, 1:] - uvs[:, :1]) @ (corners[:, 1:] - corners[:, :1])).transpose(1, 0, 2)
    normals = trimesh.unitize(at(mesh.vertex_normals))
    axes = [trimesh.unitize(axis - normals * np.vecdot(axis, normals)[:, None]) for axis in along_u]
    mapped = texels(mesh.visual.material.normalTexture, at(mesh.visual.uv)) / 127.5 - 1
    restored = trimesh.unitize(np.einsum("pk,kpc->pc", mapped, np.stack([*axes, normals])))
    true = trimesh.unitize(directions(glb, at(mesh.vertices)) @ np.array(glb[1].world_to_file)[:3, :3].T)
    assert np.linalg.norm(restored - true, axis=1).mean() < 0.4 * np.linalg.norm(normals - true, axis=1).mean()


@pytest.mark.skipif(shutil.which("npm") is None, reason="npm is not installed")
def test_the_khronos_validator_finds_nothing(glb):
    if not (node_modules() / "gltf-validator").is_dir():
        pytest.skip("gltf-validator is not installed: npm install -g gltf-validator")
    assert gltf_faults(glb[0]) == []


def test_an_unseen_side_takes_the_colour_of_the_photos(dome, make_capture, tmp_path):
    capture = make_capture(azimuths=(-20, 0, 20))
    capture.images[:] = (30, 160, 90)
    export(dome, capture, tmp_path / "front.glb", replace(SETTINGS, grid_faces=10_000, texture_size=256))
    (mesh,) = trimesh.load_scene(tmp_path / "front.glb").geometry.values()
    assert np.abs(np.array(mesh.visual.material.baseColorTexture, int) - (30, 160, 90)).max() <= 2


def test_an_obj_finds_its_texture(dome, capture, tmp_path):
    export(dome, capture, tmp_path / "my café.obj", replace(SETTINGS, grid_faces=10_000, texture_size=256))
    names = {"my café.obj", *(f"my_café_0e1f4f65{end}" for end in (".mtl", "_colour.png", "_normal.png"))}
    assert {path.name for path in tmp_path.iterdir()} == names
    mesh = trimesh.load_scene(tmp_path / "my café.obj").to_geometry()
    assert mesh.visual.material.image.size == (256, 256)
    assert mesh.extents[1] == pytest.approx(0.05, rel=0.03)
