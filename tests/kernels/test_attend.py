import pytest
import torch

from recon.kernels.attend import attend, attend_twin


@pytest.mark.parametrize(("tokens", "windows", "size"), [(4, 5, 1.0), (9, 32, 1.0), (16, 17, 6.0)])
def test_it_gives_its_twins_values_and_gradients(tokens, windows, size):
    generator = torch.Generator().manual_seed(0)
    projected = (size * torch.randn(3, 2, 4, tokens, windows, generator=generator)).requires_grad_()
    bias = torch.randn(2, tokens, tokens, generator=generator).requires_grad_()
    upstream = torch.randn(2, 4, tokens, windows, generator=generator)
    results = [function(projected, bias) for function in (attend, attend_twin)]
    gradients = [torch.autograd.grad(result, (projected, bias), upstream) for result in results]
    for ours, twin in [results, *zip(*gradients, strict=True)]:
        assert (ours - twin).norm() < 2e-4 * twin.norm()
