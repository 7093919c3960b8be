import pytest
import torch

from recon.kernels.attend import attend, attend_twin


@pytest.mark.parametrize(("tokens", "count", "size"), [(4, 5, 1.0), (9, 300, 1.0), (16, 17, 4.0)])
def test_it_gives_its_twins_values_and_gradients(tokens, count, size):
    generator, nodes = torch.Generator().manual_seed(0), tokens * count + 3
    windows = torch.randperm(nodes, generator=generator)[3:].view(count, tokens)
    shapes = (nodes, 8), (24, 8), (2, tokens, tokens), (nodes, 8)
    *inputs, upstream = (torch.randn(shape, generator=generator).requires_grad_() for shape in shapes)
    table, projection, bias = inputs
    results = [function(table * size, windows, projection / 3, bias) for function in (attend, attend_twin)]
    gradients = [torch.autograd.grad(result, inputs, upstream) for result in results]
    for ours, twin in [results, *zip(*gradients, strict=True)]:
        assert (ours - twin).norm() < 2e-4 * twin.norm()
