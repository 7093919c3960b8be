"""The fused decoder against its twin."""

import numba
import pytest
import torch

from recon.kernels.mlp import MlpPlan, loss_twin, mlp, mlp_loss, mlp_twin


def _network(sizes, activation):
    torch.manual_seed(0)
    plan = MlpPlan(sizes, activation)
    weights = torch.zeros(plan.length)
    for matrix, bias in plan.views(weights):
        matrix.normal_(std=2 / len(matrix) ** 0.5)
        bias.normal_()
    return plan, weights.requires_grad_()


def _assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=2e-4 * expected.abs().max().item())


@pytest.mark.parametrize(("count", "threads"), [(1, 2), (64, 1), (203, 1), (203, 3)])
@pytest.mark.parametrize("sizes", [(17, 64, 64, 3), (119, 75, 20), (1, 1, 1)])
@pytest.mark.parametrize(("activation", "loss"), [("gelu", "l2"), ("silu", "mape"), ("leaky_relu", "l1")])
def test_kernel_gives_the_twins_outputs_loss_and_gradients(activation, loss, sizes, count, threads, monkeypatch):
    monkeypatch.setattr(numba, "get_num_threads", lambda: threads)
    plan, weights = _network(sizes, activation)
    inputs, targets = torch.randn(count, sizes[0], requires_grad=True), torch.randn(count, sizes[-1])
    outputs = mlp_twin(plan, weights, inputs)
    _assert_close(mlp(plan, weights, inputs), outputs)
    actual, expected = mlp_loss(plan, weights, inputs, targets, loss), loss_twin(outputs, targets, loss)
    _assert_close(actual, expected)
    gradients = [torch.autograd.grad(3 * own, (weights, inputs)) for own in (actual, expected)]
    for one, other in zip(*gradients, strict=True):
        _assert_close(one, other)
    assert not gradients[0][0][weights == 0].any()  # Adam would make much of any gradient in the padding


@pytest.mark.parametrize("activation", ["gelu", "silu"])
def test_activations_hold_far_from_zero(activation):
    plan, weights = _network((1, 8, 1), activation)
    inputs = torch.linspace(-60, 60, 999)[:, None]
    torch.testing.assert_close(mlp(plan, weights, inputs), mlp_twin(plan, weights, inputs), atol=2e-5, rtol=2e-5)


def test_sizes_that_do_not_fit_are_refused():
    plan, weights = _network((4, 8, 2), "gelu")
    with pytest.raises(ValueError, match="do not fit"):
        mlp(plan, weights, torch.zeros(3, 5))
    with pytest.raises(ValueError, match="targets"):
        mlp_loss(plan, weights, torch.zeros(3, 4), torch.zeros(2, 2), "l2")
