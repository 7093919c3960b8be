import pytest
import torch

from recon.kernels.decode import decode, decode_twin


@pytest.mark.parametrize(("count", "columns", "hidden"), [(70, 56, 32), (1, 8, 16), (33, 96, 112), (0, 16, 32)])
def test_it_gives_its_twins_values_and_gradients(count, columns, hidden):
    generator = torch.Generator().manual_seed(0)
    shapes = (count, columns), (3, count, columns), (hidden, columns), (hidden,), (hidden,), (count, hidden), (count, 3)
    *inputs, by_values, by_gradient = (torch.randn(shape, generator=generator).requires_grad_() for shape in shapes)
    values, slopes, weight, bias, last = inputs
    results = [function(values, slopes, [(weight / 2, bias)], last) for function in (decode, decode_twin)]
    gradients = [torch.autograd.grad(result, inputs, (by_values, by_gradient)) for result in results]
    for ours, twin in [*zip(*results, strict=True), *zip(*gradients, strict=True)]:
        assert ours.shape == twin.shape and (ours - twin).norm() <= 1e-4 * twin.norm()
