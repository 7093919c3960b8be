import pytest
import torch

from recon.kernels.patches import GREY_STEPS, Matching, Patches, Pyramid, correlate, correlate_twin
from recon.stereo.photos import patch_offsets

WIDTH, HEIGHT, SHIFT = 96, 64, 6


@pytest.fixture
def rig():
    """Two cameras side by side before a wall, whose inverse depth of 1 shifts it by SHIFT pixels; two levels."""
    generator = torch.Generator().manual_seed(0)
    wall = torch.nn.functional.avg_pool2d(torch.rand(1, HEIGHT + 2, WIDTH + SHIFT + 2, generator=generator), 3, 1)[0]
    photos = [wall[:, SHIFT:] * 200, wall[:, :WIDTH] * 120 + 30]
    images = [photo[:: 2**level, :: 2**level] for level in range(2) for photo in photos]
    starts = torch.tensor([0] + [image.numel() for image in images[:-1]]).cumsum(0)
    layout = torch.tensor([[start, *image.shape[::-1]] for start, image in zip(starts, images, strict=True)])
    pyramid = Pyramid((torch.cat([image.flatten() for image in images]) * GREY_STEPS).short(), layout.view(2, 2, 3))
    pairs = torch.eye(3, 4).repeat(2, 1, 1, 1)
    pairs[:, 0, 0, 3] = torch.tensor([SHIFT, -SHIFT])
    centres = (torch.rand(100, 2, generator=generator) * torch.tensor([60, 40]) + torch.tensor([18, 12])).round()
    views, levels = torch.arange(100) % 2, torch.arange(100) // 50
    patches = Patches(views, centres, levels, torch.tensor([0, -1]).repeat(100, 1))
    return pyramid, Matching(torch.tensor([[1], [0]]), patch_offsets(24), 0.01), patches, pairs, generator


def test_the_true_plane_correlates_fully_whatever_the_exposure(rig):
    pyramid, how, patches, pairs, _ = rig
    true = torch.tensor([1.0, 0, 0]).repeat(100, 1)
    scores = correlate(pyramid, how, patches, true, pairs)
    assert scores[:, 0].min() > 0.999 and not scores[:, 1].any()
    assert correlate(pyramid, how, patches, true * 2, pairs)[:, 0].mean() < 0.2
    assert not correlate(pyramid, how, patches, true * 100, pairs).any()
    assert not correlate(pyramid, how, patches, true * torch.nan, pairs).any()


def test_values_and_gradients_match_the_twin(rig):
    pyramid, how, patches, pairs, generator = rig
    planes = torch.tensor([1.0, 0, 0]) + torch.randn(100, 3, generator=generator) * torch.tensor([0.1, 0.01, 0.01])
    pairs = pairs + torch.randn(pairs.shape, generator=generator) * torch.tensor([1e-3, 1e-3, 0.03])[:, None] * 0.02
    upstream, results = torch.randn(100, 2, generator=generator), []
    for function in (correlate, correlate_twin):
        inputs = planes.clone().requires_grad_(), pairs.clone().requires_grad_()
        scores = function(pyramid, how, patches, *inputs)
        results.append((scores, *torch.autograd.grad((scores * upstream).sum(), inputs)))
    for ours, twin in zip(*results, strict=True):
        assert (ours - twin).norm() < 2e-3 * twin.norm()
