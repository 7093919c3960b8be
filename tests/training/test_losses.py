"""Each loss against its closed form."""

import math
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import normalize

from recon.training.losses import neus_colour, neus_mask, outline_mask, relative_colour
from recon.training.regularisers import curvature_loss, eikonal_loss, saturating, smoothness_loss


def _rendering(own, opacity, enters=False):
    own, opacity = torch.as_tensor(own), torch.tensor(opacity)
    parts = {"colour": own * opacity[:, None], "own_colour": own, "weights": opacity[:, None], "opacity": opacity}
    samples = SimpleNamespace(enters=torch.full_like(opacity, enters, dtype=torch.bool))
    return SimpleNamespace(**parts, log_transmittance=(1 - opacity).log(), samples=samples)


def _batch(colours, masks=None, certainty=1.0, behind=0.0):
    colours = torch.tensor(colours)
    certainty = torch.full_like(colours[:, 0], certainty * (masks is not None))
    return SimpleNamespace(colours=colours, masks=masks and torch.tensor(masks), certainty=certainty, behind=behind)


def test_neus_colour_is_l1_inside_the_masks_over_the_backdrop():
    rendering, colours = _rendering([[0.4] * 3, [0.0] * 3], [0.5, 1.0]), [[0.5, 0.7, 0.9], [1.0] * 3]
    assert neus_colour(rendering, _batch(colours, [1.0, 0.0], behind=1.0)).loss == pytest.approx(0.4, abs=1e-4)
    assert neus_colour(rendering, _batch(colours, behind=1.0)).loss == pytest.approx(1.7, abs=1e-4)


def test_relative_colour_ignores_the_size_of_the_errors_and_lets_an_outlier_pull_less():
    errors, batch = torch.tensor([1.0] * 98 + [3, 60])[:, None].expand(-1, 3), _batch([[0.0] * 3] * 100)
    small, large = (relative_colour(_rendering(errors * size, [1.0] * 100), batch).loss for size in (0.004, 0.012))
    assert small == pytest.approx(float(large), rel=1e-4)
    own = (errors * 0.01).requires_grad_()
    pulls = torch.autograd.grad(relative_colour(_rendering(own, [1.0] * 100), batch).loss, own)[0][:, 0]
    assert 0 < pulls[-1] < pulls[-2] / 5


def test_fading_does_not_lower_the_colour_loss_inside_a_certain_mask():
    batch = _batch([[0.1] * 3], [1.0])
    for opacity in (1.0, 0.2):
        assert relative_colour(_rendering([[0.5] * 3], [opacity]), batch).errors[0, 0] == pytest.approx(0.4)


def test_the_mask_losses_are_cross_entropies():
    rendering, black = _rendering([[0.0] * 3] * 2, [0.8, 0.3]), [[0.0] * 3] * 2
    entropy = -(math.log(0.8) + math.log(0.7)) / 2
    assert neus_mask(rendering, _batch(black, [1.0, 0.0])) == pytest.approx(entropy)
    assert outline_mask(rendering, _batch(black, [1.0, 0.0], 0.25)) == pytest.approx(entropy / 4)
    assert outline_mask(_rendering(black, [0.8, 0.3], enters=True), _batch(black, [1.0, 1.0])) == 0


def test_the_eikonal_loss_counts_only_what_it_is_told_to():
    gradients = torch.tensor([[0.0, 3, 4], [0, 0.6, 0.8], [math.nan] * 3])
    assert eikonal_loss(gradients, torch.tensor([True, True, False])) == pytest.approx(8)


def test_a_saturating_cost_is_quadratic_and_then_logarithmic():
    small, large = saturating(torch.tensor([[1e-3, 0, 0], [0, 10, 0]]), 0.1).tolist()
    assert (small, large) == pytest.approx((1e-6 / 0.1, 0.2 * math.log(100)), rel=1e-3)


def test_a_ball_bends_but_its_bending_does_not_change():
    def row(*angles):
        return normalize(torch.tensor([[[math.tan(angle), 0, 1]] for angle in angles]), dim=2)

    ball, dent = row(-0.01, 0, 0.01), row(0.01, 0, 0.01)
    assert smoothness_loss(ball, 1) == pytest.approx(0.02**2, rel=1e-2) and smoothness_loss(dent, 1) == 0
    assert curvature_loss(ball, 1) < 2e-8 and curvature_loss(dent, 1) == pytest.approx(0.02**2, rel=1e-2)
