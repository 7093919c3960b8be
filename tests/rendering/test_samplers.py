"""The sparse samplers against NeuS's dense one, on two balls of which the nearer hides part of the other."""

import pytest
import torch
from torch.nn.functional import normalize

from recon.fields.colour import Appearance
from recon.fields.sdf import FieldValues
from recon.fields.volume import sphere
from recon.geometry.rig import Rays
from recon.kernels.walk import PASSING, SOLID, walk, walk_twin
from recon.rendering.hierarchical import neus_samples, quantiles
from recon.rendering.renderer import RenderInputs, render
from recon.rendering.samples import Guide
from recon.rendering.settings import RendererSettings
from recon.rendering.sparse import surface_samples, whole_ray_samples

DENSE = RendererSettings("neus", n_samples=512)
CENTRES = torch.tensor([[0.2, 0, -0.4], [-0.1, 0, 0.4]])


class Position(Appearance):
    def forward(self, points, *_):
        return points / 2 + 0.5


def _field(points):
    distances, nearest = (points[:, None] - CENTRES).norm(dim=2).min(1)
    return FieldValues(distances - 0.3, normalize(points - CENTRES[nearest]), points[:, :0])


def _distance(points):
    return _field(points).sdf


@pytest.fixture(scope="module")
def occupancy():
    volume = sphere(1, 96)
    volume.grid.view(-1).copy_(_distance(volume.nodes()) / volume.voxel)
    return volume


@pytest.fixture(scope="module")
def rays():
    targets = (torch.rand(1500, 3, generator=torch.Generator().manual_seed(0)) - 0.5) * torch.tensor([1.2, 0.8, 0])
    origins = torch.tensor([0.0, 0, -3]).expand_as(targets)
    return Rays(origins, normalize(targets - origins))


@pytest.mark.parametrize(("sampler", "sharpness"), [("surface", 150.0), ("whole", 150.0), ("whole", 50.0)])
def test_a_few_sections_render_what_dense_ones_do(sampler, sharpness, occupancy, rays):
    still, scene = (
        torch.zeros(len(rays.origins)),
        RenderInputs(DENSE, sharpness, Position(), None, occupancy, occupancy),
    )
    guide = Guide(_distance, occupancy, sharpness, still, DENSE)
    sample, count = (surface_samples, 2) if sampler == "surface" else (whole_ray_samples, 12)
    sparse = sample(rays, guide._replace(settings=RendererSettings(sampler, count)))
    ours, dense = (
        render(scene, samples, _field(samples.points), torch.ones_like(rays.origins))
        for samples in (sparse, neus_samples(rays, guide))
    )
    assert ((dense.opacity > 0.1) & (dense.opacity < 0.9)).sum() > 40 and len(sparse.points) < 6 * len(still)
    # The worst are rays that dip just under a surface, which count as opaque or get a single section.
    for errors in ((ours.opacity - dense.opacity).abs(), (ours.colour - dense.colour).abs().amax(1)):
        assert errors.mean() < 0.012 and errors.quantile(0.99) < 0.1


def test_the_walk_agrees_with_its_twin_past_one_outline_and_into_the_next_ball(occupancy, rays):
    shifts = torch.rand(len(rays.origins), generator=torch.Generator().manual_seed(1))
    inputs = occupancy.grid, (rays.origins - occupancy.lower) / occupancy.voxel, rays.directions, shifts, 1.5, 10
    ours, twin = walk(*inputs), walk_twin(*inputs)
    assert ((ours[..., 1] == PASSING).any(1) & (ours[..., 1] == SOLID).any(1)).sum() > 20
    assert ((ours - twin).abs().amax((1, 2)) < 0.02).float().mean() > 0.99


@pytest.fixture(scope="module")
def head_on():
    """Through the nearer ball's centre, which it enters at a depth of 2.3; and 0.01 past its outline."""
    return Rays(torch.tensor([[0.2, 0, -3], [0.51, 0, -3]]), torch.tensor([[0.0, 0, 1]] * 2))


def test_surface_samples_lie_at_the_weights_quantiles_and_at_the_closest_pass(occupancy, head_on):
    samples = surface_samples(
        head_on, Guide(_distance, occupancy, 100.0, torch.zeros(2), RendererSettings(n_samples=4))
    )
    entering, passing = (samples.points[samples.owners == ray] for ray in (0, 1))
    torch.testing.assert_close(torch.sigmoid(-100 * _distance(entering)), torch.arange(1, 8, 2) / 8, atol=0.02, rtol=0)
    assert passing[:, 2].tolist() == pytest.approx([-0.4], abs=0.03) and samples.enters.tolist() == [True, False]


def test_hierarchical_samples_gather_at_the_surface(occupancy, head_on):
    settings = RendererSettings("neus", n_samples=16, n_importance=32)
    edges = neus_samples(head_on, Guide(_distance, occupancy, 1.0, torch.zeros(2), settings)).edges[0]
    assert len(edges) == 49 and (edges.diff() >= 0).all() and ((edges - 2.3).abs() < 0.02).sum() >= 20


def test_quantiles_share_the_weights_equally():
    found = quantiles(torch.tensor([[0.0, 1, 2, 4]]), torch.tensor([[1.0, 0, 3]]), 4)
    torch.testing.assert_close(found, torch.tensor([[0.5, 7 / 3, 3, 11 / 3]]), atol=1e-3, rtol=0)
