from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.nn.functional import normalize

from recon.config.confs import PACKAGED, find_conf, read_conf
from recon.config.settings import Settings, settings_from
from recon.geometry.rig import Rig
from recon.model.meshing import MeshSettings, mesh_of
from recon.model.pictures import compare, path_between
from recon.stereo.depth import estimate_depth
from recon.stereo.photos import prepare_photos
from recon.training.begin import begin
from recon.training.consistency import PatchHits, mean_distances, tangent_planes
from recon.training.objective import Objective
from recon.training.schedule import Schedule, learning_factor, planned_steps
from recon.training.settings import TrainSettings
from recon.training.trainer import Trainer

SMALL = {
    "train.shaping_steps": 0,
    "train.batch_size": 1024,
    "model.start_resolution": 48,
    "model.rendering_network.resolutions": [32, 96],
}
SIZES = {
    "pet_peps": {"model.encoder.resolutions": [48, 48, 48, 48]},
    "grid_peps": {"model.encoder.resolutions": [6, 12, 16, 48]},
}


def _begun(capture, conf="pet_peps", more=None):
    settings = settings_from(read_conf(find_conf(conf)) | SMALL | SIZES[conf] | (more or {}))
    photos = prepare_photos(capture, torch.device("cpu"))
    return Trainer(Objective(begin(capture, photos, settings.model, settings.train), photos, settings.train))


def _train(trainer, steps=120):
    for step in range(steps):
        trainer.advance(step / steps)
    return trainer.model


@pytest.mark.parametrize(("conf", "masks"), [("pet_peps", True), ("pet_peps", False), ("grid_peps", True)])
def test_training_improves_on_stereo(conf, masks, block, error_of):
    trainer = _begun(block if masks else replace(block, masks=None), conf)
    before, model = error_of(trainer.model), _train(trainer)
    assert error_of(model) < min(0.75 * before, 0.5)
    mesh = mesh_of(model, MeshSettings(64))
    assert mesh.is_watertight and mesh.volume > 0
    assert np.median(np.abs(model.world_distance(mesh.vertices))) < 0.02
    view = compare(model, block, 3)
    assert np.abs(view.render.astype(int) - view.photo)[view.mask > 127].mean() < 12


def test_wrong_masks_are_named_and_do_no_harm(block, error_of, caplog):
    caplog.set_level("INFO")
    masks = block.masks.copy()
    masks[2] = 255 - masks[2]
    for view in (7, 8):
        masks[view, : np.flatnonzero(masks[view].any(1))[0] + 30] = 0
    model = _train(_begun(replace(block, masks=masks)))
    assert block.names[2] in caplog.text and error_of(model) < 0.55


def test_the_occupancy_grid_catches_up_with_a_surface_that_has_jumped(block):
    model = _begun(block).model
    rays = model.rig.given().rays(torch.zeros(1, dtype=torch.long), torch.tensor([[100.0, 75]]))
    model.field.distance.bias.data += 5 * model.occupancy.volume.spacing / 0.02
    assert model.render(rays).opacity < 0.1
    for _ in range(2):
        model.occupancy.refresh(model.field.sdf)
    assert model.render(rays).opacity > 0.95


@pytest.mark.parametrize(
    ("start", "field", "colour", "sampler", "loss"),
    [
        ("stereo", "mlp", "reflectance", "surface", "relative"),
        ("stereo", "residual", "mlp", "neus", "relative"),
        ("hull", "residual", "reflectance", "whole", "neus"),
        ("sphere", "mlp", "planes", "whole", "relative"),
        ("sphere", "residual", "planes", "surface", "relative"),
    ],
)
def test_start_field_colour_sampler_and_loss_combine_freely(start, field, colour, sampler, loss, block, error_of):
    choices = {"start": start, "sdf_network.kind": field, "rendering_network.kind": colour}
    choices |= {"neus_renderer.sampler": sampler, "neus_renderer.n_samples": 64 if sampler == "neus" else 2}
    settings = {f"model.{key}": value for key, value in choices.items()} | {"train.colour_loss": loss}
    trainer = _begun(
        block, more=settings | {"train.batch_size": 192, "train.learning_rate": 1e-3 if field == "mlp" else 3e-3}
    )
    before = error_of(trainer.model)
    assert error_of(_train(trainer, 80)) < before and trainer.rays > 0


def test_every_part_of_the_method_learns(block):
    """Each weight moves by more than rounding or drift would, and undoing a band's or a network's training hurts."""
    trainer = _begun(block, more={"model.encoder.windows": [8, 4, 2, 0], "model.encoder.peps_levels": [0, 0, 0, 4]})
    model, batch = trainer.model, trainer.pool.draw(2048, torch.Generator().manual_seed(0))
    before = {name: weights.detach().clone() for name, weights in model.named_parameters()}
    for step in range(60):
        trainer.advance(step / 60)
        model.zero_grad()  # as a listener might
    moves = {name: float((weights.detach() - before[name]).abs().max()) for name, weights in model.named_parameters()}
    assert [name for name, move in moves.items() if move < (0.01 if "bias" not in name else 1e-4)] == []

    @torch.no_grad()
    def errors():
        trainer.generator.manual_seed(0)
        losses, statistics, _ = trainer.objective.evaluate(batch)
        return float(losses["patch"]), -float(statistics["Statistics/psnr"])

    trained, (patch, colour) = {name: own.clone() for name, own in model.state_dict().items()}, errors()
    for part in ("field.encoder.bands.0.table", "colours.encoder", "colours.network"):
        model.load_state_dict(trained | {name: own for name, own in before.items() if name.startswith(part)})
        assert errors()[0] > 1.05 * patch if part.startswith("field") else errors()[1] > colour + 0.1, part
    model.load_state_dict(trained)
    points = model.occupancy.scatter_points(500, trainer.generator)
    whole = model.field.sdf(points)
    for band in model.field.encoder.bands[:3]:
        band.attention.projection.data[-8:] *= -1
        assert (model.field.sdf(points) - whole).abs().mean() > 0.02 * block.cameras.footprint
        model.load_state_dict(trained)


def test_the_fields_gradient_is_that_of_its_distance(block):
    field, generator = _train(_begun(block), 20).field, torch.Generator().manual_seed(0)
    points = field.start.lower + field.start.extent * (0.1 + 0.8 * torch.rand(500, 3, generator=generator))
    differences = [(field.sdf(points + step) - field.sdf(points - step)) / 4e-4 for step in torch.eye(3) * 2e-4]
    learned = field(points).gradient - field.start(points)[1]
    assert (field(points).gradient - torch.stack(differences, 1)).norm(dim=1).median() < learned.norm(
        dim=1
    ).median() / 10


def test_exposure_gains_follow_the_photos(block):
    images = block.images.copy()
    images[5] = images[5] * 0.7
    model, usual = _train(_begun(replace(block, images=images))), _train(_begun(block))
    assert float((model.gains() / usual.gains()).detach()[5].mean()) == pytest.approx(0.72, abs=0.1)


def test_stereo_corrects_disturbed_cameras_and_leaves_exact_ones(block, photos):
    points = np.random.default_rng(0).uniform(-0.4, 0.4, (50, 3))

    def errors_in_pixels(cameras):
        rig = Rig.of(cameras)
        estimate_depth(replace(block, cameras=cameras), photos, rig, True, torch.Generator().manual_seed(0))
        offsets = (
            each.project(points)[0] - block.cameras.project(points)[0] for each in (cameras, rig.corrected(cameras))
        )
        return [np.linalg.norm(offset, axis=2).mean() for offset in offsets]

    turns = Rotation.from_rotvec(np.random.default_rng(1).normal(0, 0.003, (len(block), 3))).as_matrix()
    before, after = errors_in_pixels(replace(block.cameras, rotations=turns @ block.cameras.rotations))
    assert before > 0.7 and after < 0.4 * before
    assert errors_in_pixels(block.cameras)[1] < 0.01


def test_moving_all_cameras_alike_moves_none(block):
    rig = Rig.of(block.cameras)
    rig.corrections.data[:] = torch.tensor([3.0, -2, 1, 4, 0, -5])
    rig.corrections.data[:, 3:] += 2 * rig.centres
    torch.testing.assert_close(rig().projections, rig.given().projections, atol=1e-3, rtol=1e-5)


def test_tangent_planes_put_nearby_pixels_on_the_zero_level(block):
    poses, views, pixels = Rig.of(block.cameras).given(), torch.tensor([2]), torch.tensor([[90.0, 70]])
    rays = poses.rays(views, pixels)
    point, gradient, sdf = rays.origins + 3 * rays.directions, torch.tensor([0.3, 0.2, 0.1]) - rays.directions, 0.05
    plane = tangent_planes(poses, PatchHits(views, pixels, point, torch.tensor([sdf]), gradient, torch.tensor([True])))[
        0
    ]
    landed = rays.origins + poses.steps(views, pixels + torch.tensor([4, -3]))[0] / (plane @ torch.tensor([1.0, 4, -3]))
    assert abs(sdf + ((landed - point) * gradient).sum()) < 1e-5


@pytest.mark.parametrize("tilt", [0, 1])
def test_a_balls_mean_distance_over_a_patch_follows_its_curvature_and_its_slant(block, tilt):
    """At r from the point of contact, a tangent plane is r^2 / 2R from a ball. A slant stretches the patch one way."""
    poses, views = Rig.of(block.cameras).given(), torch.tensor([2])
    pixels, radius = torch.tensor(block.cameras.intrinsics[2:3, :2, 2], dtype=torch.float32), 0.5
    (origins, directions), along_u = poses.rays(views, pixels), poses.steps(views, pixels)[1]
    point, normal = origins + 3 * directions, normalize(tilt * normalize(along_u) - directions)
    hits = PatchHits(views, pixels, point, torch.zeros(1), 2 * normal, torch.tensor([True]))
    cross = torch.tensor([[[2.0, 0], [-2, 0], [0, 2], [0, -2]]])
    found = mean_distances(lambda at: (at - point + radius * normal).norm(dim=1) - radius, poses, hits, cross)
    assert float(found) == pytest.approx((2 * 3 * float(along_u.norm())) ** 2 * (2 + tilt**2) / 4 / radius, rel=0.02)


def test_patches_correct_more_for_what_they_cover(block, error_of, monkeypatch):
    corrected = error_of(_train(_begun(block)))
    monkeypatch.setattr("recon.training.consistency._SPREAD", 0)
    assert corrected < 0.97 * error_of(_train(_begun(block)))


def test_a_path_runs_from_one_camera_to_the_other(block):
    first, *_, last = path_between(block.cameras, 1, 6, 5)
    np.testing.assert_allclose([first.centres[0], last.centres[0]], block.cameras.centres[[1, 6]], atol=1e-5)


def test_schedules():
    settings = TrainSettings()
    assert learning_factor(settings, 0, 0) < 0.1 < 0.95 < learning_factor(settings, 50, 0.05)
    assert learning_factor(settings, 1000, 1) == pytest.approx(settings.learning_rate_alpha)
    assert planned_steps(settings, 10**6) < planned_steps(settings, 10**10) == settings.most_steps
    assert planned_steps(settings, 10**6, is_shaped=True) > 2 * planned_steps(settings, 10**6)
    assert planned_steps(replace(settings, end_iter=7), 10**6) == 7
    assert (Schedule(8).progress(2), Schedule(0).progress(0), Schedule(8, deadline=0).progress(2)) == (0.25, 1, 1)


def test_the_packaged_confs_are_valid_and_pet_peps_is_the_default():
    confs = {path.stem: settings_from(read_conf(path)) for path in PACKAGED.glob("*.conf")}
    assert confs["pet_peps"] == Settings()
    assert len(set(confs.values())) == len(confs)
