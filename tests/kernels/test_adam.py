import pytest
import torch

from recon.kernels.adam import adam, adam_twin


def _state(seed=0, groups=1100):
    state = torch.randn(4, groups, 8, generator=torch.Generator().manual_seed(seed))
    state[3].square_()
    state[1, ::3] = 0
    return state


def test_the_kernel_matches_its_twin():
    ours, twin = _state(), _state()
    adam(ours, 0.01, 0.9, 0.99)
    adam_twin(twin, 0.01, 0.9, 0.99)
    torch.testing.assert_close(ours, twin)


def test_it_is_torchs_adam_without_bias_correction():
    state = _state()
    state[1] += 0.1
    weights = state[0].clone().requires_grad_()
    weights.grad = state[1].clone()
    reference = torch.optim.Adam([weights], 0.01, (0.9, 0.99), 1e-12)
    reference.state[weights] = {"step": torch.tensor(1e6), "exp_avg": state[2].clone(), "exp_avg_sq": state[3].clone()}
    reference.step()
    adam(state, 0.01, 0.9, 0.99)
    torch.testing.assert_close(state[0], weights.detach())


@pytest.mark.parametrize("update", [adam, adam_twin])
@pytest.mark.parametrize("gradient", [0.0, float("nan"), float("inf"), 1e30])
def test_a_group_without_a_usable_gradient_is_left_alone(update, gradient):
    state = _state()
    state[1, 0, 5] = gradient
    before = state.clone()
    update(state, 0.01, 0.9, 0.99)
    assert torch.equal(state[[0, 2, 3], 0], before[[0, 2, 3], 0])
    assert not torch.equal(state[0, 1], before[0, 1])
    assert not state[1].any()
