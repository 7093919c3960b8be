from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh

from recon.errors import InputError
from recon.loading.load import load_capture
from recon.scenes import write
from recon.scenes.catalogue import SCENES
from recon.scenes.raster import rasterise, unoccluded
from recon.scenes.rig import framing
from recon.scenes.scene import Material, Scene, Shape
from recon.scenes.surface import object_surface
from recon.scenes.write import write_scene

CENTRE, RADIUS = np.array([10.0, 0, 40]), 40.0
BALL = Scene(
    Shape(
        lambda points: np.linalg.norm(points - CENTRE, axis=1) - RADIUS,
        lambda points: np.full_like(points, 0.4),
        (-30, -40, 0),
        (50, 40, 80),
    ),
    Material(grain_mm=4, gloss=0),
    views=6,
    size=(96, 72),
    resolution=48,
)


def rays_to_ball(capture, view):
    """Where each pixel's ray meets the ball, in the unit sphere's frame, and by how many millimetres it clears it."""
    cameras, scale = capture.cameras, capture.to_world[0, 0]
    pixels = np.stack([*np.meshgrid(np.arange(96), np.arange(72)), np.ones((72, 96))], -1)
    rays = pixels @ np.linalg.inv(cameras.intrinsics[view] @ cameras.rotations[view]).T
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    offset = (CENTRE - capture.to_world[:3, 3]) / scale - cameras.centres[view]
    miss = np.linalg.norm(np.cross(rays, offset), axis=-1)
    depth = rays @ offset - np.sqrt(np.maximum((RADIUS / scale) ** 2 - miss**2, 0))
    return cameras.centres[view] + depth[..., None] * rays, miss * scale - RADIUS


@pytest.mark.parametrize("motion", ["orbit", "turntable", "turned_over"])
def test_masks_are_the_silhouettes_in_the_written_cameras(tmp_path, motion):
    write_scene(replace(BALL, motion=motion), tmp_path / "bäll 1")
    capture = load_capture(tmp_path / "bäll 1")
    for view, mask in enumerate(capture.masks):
        _, clearance = rays_to_ball(capture, view)
        assert (mask[clearance < -0.8] == 255).all() and (mask[clearance > 0.8] == 0).all()
        moments = cv2.moments(mask)
        weights = np.clip(0.5 - clearance / 1.2, 0, 1)
        expected = [(weights * axis).sum() / weights.sum() for axis in np.indices(mask.shape)[::-1]]
        assert np.array([moments["m10"], moments["m01"]]) / moments["m00"] == pytest.approx(expected, abs=0.05)


def test_a_point_has_one_colour_in_two_photos(tmp_path):
    write_scene(replace(BALL, views=12, elevations=(20, 22), exposure=0, noise=0), tmp_path / "ball")
    capture = load_capture(tmp_path / "ball")
    points, clearance = rays_to_ball(capture, 0)
    pixels, _ = capture.cameras.project(points.reshape(-1, 3))
    pixels, middle = pixels[1].reshape(72, 96, 2).astype(np.float32), clearance < -20

    def difference(shift):
        warped = cv2.remap(capture.images[1], pixels + np.float32(shift), None, cv2.INTER_LINEAR)
        return np.abs(warped[middle].astype(float) - capture.images[0][middle]).mean()

    assert difference((0, 0)) < 0.7 * min(map(difference, [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]))


@pytest.mark.parametrize(("motion", "underside_seen"), [("orbit", False), ("turned_over", True)])
def test_the_underside_is_seen_only_when_turned_over(tmp_path, motion, underside_seen):
    write_scene(replace(BALL, motion=motion, views=12), tmp_path / "ball")
    with np.load(tmp_path / "ball" / "truth.npz") as truth:
        heights, seen = truth["vertices"][truth["faces"], 2].mean(1), truth["seen"]
        assert np.linalg.norm(truth["vertices"] - CENTRE, axis=1) == pytest.approx(RADIUS, abs=0.05)
    assert seen[heights > 78].all()
    assert (seen[heights < 2] == underside_seen).all()


def test_a_turntables_room_stands_still(tmp_path):
    write_scene(replace(BALL, motion="turntable", exposure=0, noise=0), tmp_path / "ball")
    images = load_capture(tmp_path / "ball").images
    assert np.array_equal(images[0, :8, :8], images[1, :8, :8])
    assert not np.array_equal(images[0], images[1])


def test_a_passing_shadow_changes_the_light_between_photos(tmp_path):
    scene = replace(BALL, light=SCENES["changing_light"].light, exposure=0, noise=0)
    write_scene(scene, tmp_path / "crossed")
    write_scene(replace(scene, light=replace(scene.light, passing_shadow=0)), tmp_path / "steady")
    crossed, steady = (load_capture(tmp_path / name).images.mean((1, 2, 3)) for name in ("crossed", "steady"))
    assert (crossed <= steady).all() and np.ptp(crossed / steady) > 0.02


@pytest.mark.parametrize("name", ["demo", "thin_parts", "deep_hollows", "turned_over"])
def test_shapes_are_single_solids_on_flat_bases_inside_their_boxes(name):
    scene = replace(SCENES[name], resolution=128)
    surface = object_surface(scene)
    mesh = trimesh.Trimesh(surface.vertices, surface.faces, process=False)
    assert mesh.is_watertight and mesh.volume > 0 and mesh.body_count == 1
    assert (mesh.bounds[0] > np.array(scene.shape.lower) - 0.05).all() and (mesh.bounds[1] < scene.shape.upper).all()
    assert mesh.area_faces[mesh.triangles_center[:, 2] < 0.05].sum() > 2000


def test_depths_and_corner_weights_are_perspective_correct():
    camera = framing(np.zeros(3), 20, np.array([[0, -60, 40.0]]), (40, 30))
    corners = np.array([[-30, -20, 0], [30, -20, 0], [0, 50, 0]], np.float32)
    raster = rasterise(camera, corners, np.array([[0, 1, 2]], np.int32))
    hits = raster.hit[raster.face == 0]
    (pixels,), (depths,) = camera.project(corners[0] + hits[:, 1:] @ (corners[1:] - corners[0]))
    assert len(hits) > 300
    assert pixels == pytest.approx(np.argwhere(raster.face == 0)[:, ::-1], abs=1e-3)
    assert depths == pytest.approx(1 / hits[:, 0], rel=1e-5)
    points, up = np.array([[0, 0, 0], [0, 0, -10], [500, 0, -10]], np.float32), np.array([[0, 0, 1]], np.float32)
    assert unoccluded(camera, raster, points, up).tolist() == [True, False, True]


def test_an_interrupted_scene_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(write, "in_object_frame", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_scene(BALL, tmp_path / "ball")
    assert not list(tmp_path.iterdir())


def test_a_folder_in_use_is_refused(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        write_scene(BALL, tmp_path)
