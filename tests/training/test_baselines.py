import math
from dataclasses import replace

import pytest
import torch

from recon.config.confs import find_conf, read_conf
from recon.config.settings import settings_from
from recon.fields.mlp import Mlp, positional_encoding
from recon.model.meshing import MeshSettings, mesh_of
from recon.rendering.hierarchical import quantiles
from recon.rendering.opacity import composite, section_log_transmittance
from recon.training.begin import begin
from recon.training.objective import Objective
from recon.training.trainer import Trainer

SMALL = {
    "train.batch_size": 128,
    "train.learning_rate": 4e-3,
    "model.sdf_network.d_hidden": 32,
    "model.sdf_network.n_layers": 3,
    "model.sdf_network.skip_in": [2],
    "model.sdf_network.d_out": 9,
    "model.sdf_network.multires": 3,
    "model.rendering_network.d_hidden": 16,
    "model.rendering_network.n_layers": 1,
    "model.neus_renderer.n_samples": 12,
    "model.neus_renderer.n_importance": 12,
    "model.neus_renderer.up_sample_steps": 2,
    "model.neus_renderer.n_outside": 4,
    "model.variance_network.init_val": 0.36,
    "model.nerf.D": 1,
    "model.nerf.W": 16,
    "model.nerf.multires": 2,
    "model.encoder.features": 4,
}
SMALLER_STILL = {
    "hf_neus": {"model.sdf_network.displacement_multires": 3},
    "triplane": {"model.encoder.resolutions": [16]},
    "pet_neus": {"model.encoder.resolutions": [16] * 4, "model.encoder.windows": [8, 4, 2, 0]},
}


def _small(name, **changes):
    return settings_from(read_conf(find_conf(name)) | SMALL | SMALLER_STILL.get(name, {}) | changes)


@pytest.mark.parametrize("name", ["neus", "volsdf", "hf_neus", "triplane", "pet_neus"])
def test_each_baseline_converges_from_its_sphere(name, block, photos, error_of):
    settings, steps = _small(name), 300
    model = begin(block, photos, settings.model, settings.train)
    before, trainer = error_of(model), Trainer(Objective(model, photos, settings.train))
    for step in range(steps):
        trainer.advance(step / steps)
    assert error_of(model) < min(before / 2, 4.5)


@pytest.mark.parametrize("name", ["hf_neus", "pet_neus"])
def test_gradients_are_those_of_the_distance(name, block, photos):
    settings, generator = _small(name), torch.Generator().manual_seed(0)
    field = begin(block, photos, settings.model, settings.train).field
    with torch.no_grad():
        for weights in [] if field.encoder is None else field.encoder.parameters():
            weights.normal_(0, 0.1, generator=generator)
    points = torch.rand(300, 3, generator=generator) - 0.5
    differences = [(field.sdf(points + step) - field.sdf(points - step)) / 4e-4 for step in torch.eye(3) * 2e-4]
    assert (field(points).gradient - torch.stack(differences, 1)).norm(dim=1).median() < 0.02


@pytest.mark.parametrize(("n_outside", "has_masks"), [(0, False), (0, True), (4, False)])
def test_a_conf_that_needs_masks_says_when_there_are_none(n_outside, has_masks, block, photos, caplog):
    settings = _small("neus", **{"model.neus_renderer.n_outside": n_outside})
    capture = block if has_masks else replace(block, masks=None)
    photos = replace(photos, capture=capture)
    Objective(begin(capture, photos, settings.model, settings.train), photos, settings.train)
    assert ("Without masks" in caplog.text) == (not n_outside and not has_masks)


def test_unbounded_colours_do_not_wrap_round_in_the_mesh(block, photos):
    settings = _small("neus", **{"model.rendering_network.squeeze_out": False})
    model = begin(block, photos, settings.model, settings.train)
    model.colours.network.layers[-1].bias.data = torch.tensor([9.3, -9.3, 9.3])
    assert (mesh_of(model, MeshSettings(16)).visual.vertex_colors[:, :3] == [255, 0, 255]).all()


def test_a_wide_network_starts_as_its_sphere():
    torch.manual_seed(0)
    network = Mlp([15, 512, 512, 512, 1], torch.relu, [2])
    network.start_as_sphere(0.5, slice(3, None))
    points = torch.rand(500, 3) * 2 - 1
    assert (network(positional_encoding(points, range(2)))[:, 0] - (points.norm(dim=1) - 0.5)).abs().mean() < 0.15


@pytest.mark.parametrize(("density", "share"), [("neus", 0.5), ("hf_neus", 0.5), ("volsdf", 1 - math.exp(-0.5))])
def test_the_weight_before_a_plane_has_its_closed_form(density, share):
    lengths = torch.full((1, 4000), 5e-4, dtype=torch.float64)
    sdf = 1 - (lengths.cumsum(1) - lengths / 2)
    weights, _ = composite(section_log_transmittance(density, sdf, lengths, lengths, 30.0))
    assert float(weights[sdf > 0].sum()) == pytest.approx(share, abs=1e-3)
    assert float(weights.sum()) == pytest.approx(1, abs=1e-3)


def test_quantiles_share_the_weight_equally():
    found = quantiles(torch.tensor([[0.0, 1, 2, 6]]), torch.tensor([[0.0, 1, 1]]), 4)
    torch.testing.assert_close(found, torch.tensor([[1.25, 1.75, 3, 5]]), atol=1e-3, rtol=0)
