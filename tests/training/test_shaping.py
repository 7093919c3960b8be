"""Objects on which stereo finds next to nothing."""

import numpy as np
import pytest
import torch

from recon.config.settings import settings_from
from recon.fields.grid_sdf import GridSdf
from recon.fields.volume import sphere
from recon.geometry.rig import Rig
from recon.loading.load import load_capture
from recon.scenes.primitives import intersection, length, rounded_box
from recon.scenes.scene import Material, Scene, Shape
from recon.scenes.write import write_scene
from recon.stereo.depth import estimate_depth
from recon.stereo.photos import prepare_photos
from recon.stereo.start import starting_surface
from recon.training.begin import begin
from recon.training.caves import without_caves


def _cup(points):
    """80 mm wide and 60 high, with walls of 8 mm."""
    r, z = length(points[:, 0], points[:, 1]), points[:, 2]
    return intersection(rounded_box(r - 40, np.abs(z - 25) - 35, radius=3), -rounded_box(r - 32, 8 - z, radius=4), 3)


@pytest.fixture(scope="module")
def cup(tmp_path_factory):
    shape = Shape(_cup, lambda points: np.full_like(points, 0.6), (-42, -42, 0), (42, 42, 62))
    scene = Scene(shape, Material(grain=0, gloss=0.1), views=24, size=(200, 150), elevations=(10, 70), resolution=64)
    write_scene(scene, folder := tmp_path_factory.mktemp("cup") / "case")
    return load_capture(folder), np.load(folder / "truth.npz")


def test_a_plain_cup_is_opened_down_to_its_floor(cup):
    capture, truth = cup
    seen = truth["vertices"][truth["faces"][truth["seen"]]].mean(1)[::5]
    axis, errors = np.array([[0, 0, 20.0], [0, 0, 50], [0, 0, 3]]), []
    for steps in (0, 300):
        settings = settings_from({"model.start": "hull", "model.start_resolution": 56, "train.shaping_steps": steps})
        model = begin(capture, prepare_photos(capture, torch.device("cpu")), settings.model, settings.train)
        assert (model.world_distance(axis) > 0).tolist() == [steps > 0, steps > 0, False]
        assert not model.frame.is_hurried
        errors.append(np.abs(model.world_distance(seen)).mean())
    assert errors[1] < min(1.5, errors[0] / 2)


def test_shaping_that_a_deadline_cuts_short_is_remembered(cup):
    sizes = {"model.sdf_network.d_out": 17, "model.rendering_network.d_feature": 16, "model.start_resolution": 32}
    settings, photos = settings_from({"model.start": "hull"} | sizes), prepare_photos(cup[0], torch.device("cpu"))
    assert begin(cup[0], photos, settings.model, settings.train, deadline=0).frame.is_hurried


def test_stereo_tells_how_much_it_leaves_open(cup, block):
    def unexplained(capture):
        rig = Rig.of(capture.cameras)
        depth = estimate_depth(capture, prepare_photos(capture, torch.device("cpu")), rig, False, torch.Generator())
        return starting_surface(capture, rig.given(), depth, 96**3).unexplained

    assert unexplained(block) < 0.2 and unexplained(cup[0]) > 0.6


def test_each_level_of_the_pyramid_can_shift_the_whole_field_where_it_is_free():
    ball = sphere(0.5, 40)
    freedom = (ball.nodes()[:, 0] > 0).view(ball.grid.shape).float()
    field = GridSdf(ball, sphere(0.5, 40), freedom, torch.full_like(ball.grid, -5))
    assert len(field.levels) > 2
    for level in field.levels:
        field.rebase(ball.grid)
        level.data += 0.1
        moved = (field.compose().detach() - ball.grid)[ball.grid > -4]
        free = freedom[ball.grid > -4] > 0
        assert moved[~free].abs().max() < 1e-5 and moved[free].min() > 0.09 and moved[free].std() < 1e-4
        assert field.grid.min() >= -5


def test_a_cave_behind_a_small_hole_is_filled_unless_a_camera_looks_into_it():
    ball = sphere(0.8, 48)
    nodes = ball.nodes()
    shaft = torch.where(nodes[:, 2] > 0, 0.07 - nodes[:, :2].norm(dim=1), -1)
    ball.grid.view(-1).clamp_(min=torch.maximum(0.5 - nodes.norm(dim=1), shaft) / ball.voxel)
    around, middle = torch.tensor([[3.0, 0, 1], [-3, 0, 1], [0, 3, 1]]), torch.tensor([[0.0, 0, 0], [0.3, 0, 0]])
    filled = without_caves(ball, around)
    assert (ball(middle)[0] > 0).all() and (filled(middle)[0] < -0.1).all()
    assert torch.equal(
        filled.grid.view(-1)[nodes.norm(dim=1) > 0.8] > 0, ball.grid.view(-1)[nodes.norm(dim=1) > 0.8] > 0
    )
    assert without_caves(ball, torch.tensor([[0.0, 0, 30]]))(middle)[0][0] > 0
