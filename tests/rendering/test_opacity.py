import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from recon.rendering.opacity import composite, log_transmittance_between


def _weights(logits):
    return composite(log_transmittance_between(logits[:, :-1], logits[:, 1:]))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.floats(-200, 200), min_size=2, max_size=12))
def test_weights_and_what_passes_sum_to_one(logits):
    weights, log_transmittance = _weights(torch.tensor([logits], dtype=torch.float64))
    assert (weights >= 0).all()
    assert abs(weights.sum() + log_transmittance.exp() - 1) < 1e-9


def test_weights_at_a_plane_are_the_logistic_density_whatever_the_angle():
    depths = torch.linspace(-2, 2, 401, dtype=torch.float64)
    for slope in (1.0, 0.3):
        logits = -40 * slope * depths[None]
        torch.testing.assert_close(_weights(logits)[0], -logits.sigmoid().diff(), atol=1e-9, rtol=0)


def test_leaving_the_solid_adds_no_opacity():
    assert not _weights(torch.linspace(-5, 5, 9)[None])[0].any()
