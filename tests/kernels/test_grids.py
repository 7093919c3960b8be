import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import normalize

from recon.kernels.fusion import Evidence, fuse, fuse_twin
from recon.kernels.march import march, march_twin
from recon.kernels.volume import spline, spline_twin

quick = settings(max_examples=8, deadline=None, derandomize=True)
seeds = st.integers(0, 2**31).map(lambda seed: torch.Generator().manual_seed(seed))
NODES = torch.ones(40, 44, 48).nonzero().float()
CENTRE, RADIUS = torch.tensor([19.3, 21.6, 24.2]), 12.0
BALL = ((NODES - CENTRE).norm(dim=1) - RADIUS).view(40, 44, 48)


@quick
@given(seeds)
def test_the_spline_matches_its_twin_and_its_own_differences(generator):
    grid = torch.randn(7, 8, 9, generator=generator)
    points = torch.rand(200, 3, generator=generator) * 12 - 2
    torch.testing.assert_close(spline(grid, points), spline_twin(grid, points), atol=1e-5, rtol=1e-4)
    grid, inner = grid.double(), 1 + 4 * torch.rand(50, 3, generator=generator).double()
    for axis, step in enumerate(torch.eye(3).double() * 1e-6):
        difference = (spline_twin(grid, inner + step) - spline_twin(grid, inner - step))[:, 0] / 2e-6
        torch.testing.assert_close(spline_twin(grid, inner)[:, 1 + axis], difference, atol=1e-5, rtol=0)


def test_the_spline_reproduces_a_plane():
    slope, points = torch.tensor([0.3, -0.5, 0.8]), 2 + 30 * torch.rand(50, 3, generator=torch.manual_seed(0))
    found = spline((NODES @ slope).view(BALL.shape), points)
    torch.testing.assert_close(found, torch.cat([(points @ slope)[:, None], slope.expand(50, 3)], 1), atol=1e-4, rtol=0)


def _rays(generator, count=400):
    origins = CENTRE + 60 * normalize(torch.randn(count, 3, generator=generator))
    return origins, normalize(CENTRE + 8 * torch.randn(count, 3, generator=generator) - origins)


@quick
@given(seeds)
def test_marching_matches_its_twin(generator):
    grid, rays = BALL + 0.2 * torch.randn(BALL.shape, generator=generator), _rays(generator)
    same = torch.isclose(march(grid, *rays, 0.5), march_twin(grid, *rays, 0.5), atol=1e-2).all(1)
    assert same.float().mean() > 0.98  # rounding may tip a comparison


def test_marching_finds_where_rays_hit_and_pass_a_ball():
    origins, directions = _rays(torch.manual_seed(0))
    hit, slope, nearest, lowest = march(BALL, origins, directions, 0.0).unbind(1)
    along = ((CENTRE - origins) * directions).sum(1)
    miss = (origins + along[:, None] * directions - CENTRE).norm(dim=1)
    hits, passes = miss < 0.9 * RADIUS, (miss > RADIUS + 0.1) & (miss < RADIUS + 2)
    half_chord = (RADIUS**2 - miss[hits] ** 2).sqrt()
    assert hits.sum() > 100 and passes.sum() > 10
    torch.testing.assert_close(hit[hits], along[hits] - half_chord, atol=0.06, rtol=0)
    torch.testing.assert_close(slope[hits], -half_chord / RADIUS, atol=0.06, rtol=0)
    assert hit[passes].isinf().all()
    torch.testing.assert_close(lowest[passes], miss[passes] - RADIUS, atol=0.1, rtol=0)
    torch.testing.assert_close(nearest[passes], along[passes], atol=0.5, rtol=0)


def test_rays_along_an_axis_outside_the_grid_or_not_finite_end():
    origins = torch.tensor([[19.3, 21.6, -5], [-3, 21.6, -5], [float("nan"), 0, 0]])
    hit = march(BALL, origins, torch.tensor([[0.0, 0, 1]]).expand(3, 3), 0.0)[:, 0]
    assert abs(hit[0] - 17.2) < 0.05 and hit[1:].isinf().all()


def _evidence(views):
    """Cameras 50 voxels before the grid that look along z, and see a wall at z = 5.5."""
    lens = torch.tensor([[100.0, 0, 20], [0, 100, 15], [0, 0, 1]])
    centres = [torch.tensor([3.13 + view, 4.27, -50]) for view in range(views)]
    projections = torch.stack([torch.cat([lens, -lens @ centre[:, None]], 1) for centre in centres])
    planes = torch.tensor([1 / 55.5, 0, 0]).repeat(views, 8, 10, 1)
    return Evidence(projections, torch.tensor([40.0, 30, 100]).repeat(views, 1), planes, torch.zeros(views, 15, 20))


def test_fusion_gives_the_cut_off_distance_to_a_wall():
    total, votes, _, framed, hidden = fuse(_evidence(3), (8, 8, 12), (4, 2), 3.0)[:, 4, 4]
    distances = 5.5 - torch.arange(12.0)
    assert framed.tolist() == [3] * 12 and votes.tolist() == [3] * 9 + [0] * 3 and (hidden + votes == 3).all()
    torch.testing.assert_close(total, votes * (distances / 3).clamp(max=1), atol=1e-4, rtol=0)


@quick
@given(seeds)
def test_fusion_matches_its_twin(generator):
    evidence = _evidence(4)
    evidence.planes.add_(torch.randn(evidence.planes.shape, generator=generator) * torch.tensor([5e-4, 1e-4, 1e-4]))
    evidence.planes[:, ::3, ::2] = 0
    evidence.silhouettes.normal_(generator=generator)
    arguments = evidence, (20, 16, 12), (4, 2), 3.0
    assert torch.isclose(fuse(*arguments), fuse_twin(*arguments), atol=1e-3).float().mean() > 0.998
