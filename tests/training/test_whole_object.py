"""Nothing of the object is lost to ignored pixels, a coarse grid or the bounds."""

import json
from dataclasses import replace

import numpy as np
import torch

from recon.geometry.rig import Rig
from recon.loading.load import load_capture
from recon.model.model import ModelSettings
from recon.scenes import write
from recon.scenes.catalogue import SCENES
from recon.scenes.rig import directions, framing, plan_photos
from recon.scenes.scene import Material, Shape
from recon.stereo.depth import DepthMaps
from recon.stereo.photos import prepare_photos
from recon.stereo.start import starting_surface
from recon.training.begin import begin
from recon.training.pixels import PixelPool
from recon.training.settings import TrainSettings

CPU, UNSHAPED = torch.device("cpu"), TrainSettings(shaping_steps=0)


def start_of(capture):
    photos = prepare_photos(capture, CPU)
    return photos, begin(capture, photos, ModelSettings(start_resolution=56), UNSHAPED)


def distances(surface, capture, points):
    """In the world's units."""
    scale = capture.to_world[0, 0]
    return surface(torch.tensor((np.array(points) - capture.to_world[:3, 3]) / scale).float())[0].numpy() * scale


def test_ignored_pixels_are_never_drawn_and_carve_nothing(block, error_of):
    ignored = np.zeros(block.masks.shape, bool)
    ignored[::3, 55:75, 40:100] = True
    spoilt = {"images": block.images * ~ignored[..., None], "masks": block.masks * ~ignored, "ignored": ignored}
    photos, model = start_of(replace(block, **spoilt))
    assert (photos.outlines.masks[ignored & (block.masks > 127)] == 255).mean() > 0.99
    assert error_of(model) < 1.25 * error_of(start_of(block)[1])
    batch = PixelPool(photos, model, UNSHAPED).draw(20000, torch.Generator().manual_seed(0))
    assert not ignored[batch.views, *batch.pixels.long().flip(1).T].any()


def test_the_start_holds_a_wire_that_is_thinner_than_its_voxels(tmp_path):
    def ball_and_wire(points):
        x, y, z = points.T
        wire = np.hypot(np.hypot(y, z - 30), np.maximum(np.abs(x - 45) - 45, 0)) - 1.2
        return np.minimum(np.linalg.norm(points - (0, 0, 30), axis=1) - 30, wire)

    shape = Shape(ball_and_wire, lambda points: np.full_like(points, 0.6), (-32, -32, -2), (94, 32, 62))
    write.write_scene(replace(SCENES["demo"], shape=shape, views=12, size=(200, 150), resolution=96), tmp_path / "case")
    capture = load_capture(tmp_path / "case")
    lead = starting_surface(capture, Rig.of(capture.cameras).given(), DepthMaps(torch.zeros(12, 1, 1, 3), 2), 48**3)
    assert distances(lead.surface, capture, [(x, 0, 30) for x in range(40, 90, 5)]).max() < 0.5


def test_close_ups_from_inside_the_bounds_open_a_hollow_unless_the_run_is_from_before(tmp_path, monkeypatch):
    def with_close_ups(scene, vertices):
        cameras, poses = plan_photos(scene, vertices)
        close = framing(np.array([0, 0, 55]), 42, 75 * directions(np.arange(8) * 45.0, np.full(8, 72)), scene.size)
        for name, part in vars(close).items():
            getattr(cameras, name)[-8:] = part
        return cameras, poses

    monkeypatch.setattr(write, "plan_photos", with_close_ups)
    scene = replace(SCENES["deep_hollows"], material=Material(grain=0.3, grain_mm=2, gloss=0), elevations=(10, 30))
    write.write_scene(replace(scene, views=20, size=(160, 120), resolution=64), case := tmp_path / "case")
    capture = load_capture(case, cache=tmp_path / "run")
    assert (np.linalg.norm(capture.cameras.centres, axis=1) < 1).sum() == 8
    assert distances(start_of(capture)[1].field.start, capture, [(0, 0, 35), (0, 0, 55)]).min() > 3

    stored = json.loads((file := tmp_path / "run/placement.json").read_text())
    file.write_text(json.dumps({key: stored[key] for key in ("key", "renumbered", "placement")}))
    assert len(load_capture(case, cache=tmp_path / "run")) == 12
