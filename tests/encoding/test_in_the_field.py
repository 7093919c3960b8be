"""Every continuous encoder, as the signed distance field of a reconstruction."""

import pytest
import torch

from recon.encoding.encoder import Encoder, EncoderSettings
from recon.fields.sdf import SdfField
from recon.fields.settings import SdfSettings
from recon.fields.volume import Volume


@pytest.mark.parametrize("peps", [False, True])
@pytest.mark.parametrize("kind", ["triplane", "grid", "hash", "lpe", "pe"])
def test_a_field_starts_as_its_surface_and_learns_distances_and_gradients(kind, peps):
    torch.manual_seed(0)
    plain = {"attention": False, "modulation": kind != "lpe", "multires": 2 * (kind == "pe"), "log2_hashmap_size": 8}
    encoding = EncoderSettings(kind, resolutions=(4, 8), peps=peps, peps_levels=(2,), **plain)
    start = Volume(torch.zeros(3, 3, 3), torch.full((3,), -1.0), torch.tensor(1.0))
    field, points = SdfField(start, Encoder(encoding), SdfSettings()), torch.rand(256, 3) * 1.8 - 0.9
    assert not field.sdf(points).any()
    slope, optimiser, losses = torch.tensor([0.01, -0.02, 0.005]), torch.optim.Adam(field.parameters(), 0.01), []
    for _ in range(60):
        optimiser.zero_grad()
        found = field(points)
        losses.append((found.sdf - points @ slope).square().mean() + (found.gradient - slope).square().mean())
        (losses[-1] * 1e4).backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 4
