"""The compiled gather and scatter against their twin, and the twin against its definition."""

import itertools

import numba
import pytest
import torch

from recon.encoding.plan import CUBE, plan_encoder
from recon.encoding.settings import EncoderSettings
from recon.kernels.lookup import lookup
from recon.kernels.lookup_plan import ONE, LookupPlan, Read, Table, Term, lookup_twin

FLAT = (3.0, 2.0)
CASES = {
    "triplane": (CUBE, {}),
    "concatenated planes": (CUBE, {"sum_planes": False, "features": 16, "pink_alpha": 0, "multires": 3}),
    "planes of their own": (CUBE, {"peps_shared": False}),
    "grid": (CUBE, {"kind": "grid"}),
    "flat grid of odd features": (FLAT, {"kind": "grid", "features": 17}),
    "hash": (CUBE, {"kind": "hash", "log2_hashmap_size": 8}),
    "flat hash": (FLAT, {"kind": "hash", "log2_hashmap_size": 5}),
    "lpe": (CUBE, {"kind": "lpe", "modulation": False}),
    "flat lpe": (FLAT, {"kind": "lpe", "modulation": False, "features": 16}),
    "ntc": (FLAT, {"kind": "ntc", "coarse_features": 16}),
    "ntc in a volume": (CUBE, {"kind": "ntc", "coarse_features": 8}),
    "pe": (CUBE, {"kind": "pe", "multires": 4}),
}


def _case(name, count=75):
    extent, changes = CASES[name]
    settings = EncoderSettings(**{"resolutions": (5, 12), "attention": False, "peps_levels": (2,), **changes})
    plan = plan_encoder(settings, extent, smooth=False)
    torch.manual_seed(0)
    tables = [torch.randn(table.shape, requires_grad=True) for table in plan.tables]
    return plan, tables, torch.rand(count, 3) * 2 - 1


def _assert_close(actual, expected):
    torch.testing.assert_close(actual.double(), expected.double(), rtol=0, atol=1e-4 * expected.abs().max().item())


@pytest.mark.parametrize("slopes", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_kernel_gives_the_twins_values_jacobian_and_table_gradients(name, slopes):
    plan, tables, points = _case(name)
    doubles = [table.double() for table in tables]
    actual = lookup(plan, tables, points, slopes)[: 1 + slopes]
    expected = lookup_twin(plan, doubles, points.double())[: 1 + slopes]
    for one, other in zip(actual, expected, strict=True):
        _assert_close(one, other)
    if tables:
        upstream = [torch.randn_like(output) for output in actual]
        gradients = torch.autograd.grad(actual, tables, upstream), torch.autograd.grad(expected, tables, upstream)
        for one, other in zip(*gradients, strict=True):
            _assert_close(one, other)


@pytest.mark.parametrize("name", CASES)
def test_twins_jacobian_is_its_finite_difference(name):
    plan, tables, points = _case(name)
    tables, points = [table.detach().double() for table in tables], points.double()
    steps = 1e-8 * torch.eye(3, dtype=torch.double)[:, None]
    ahead, behind = (lookup_twin(plan, tables, (points + side * steps).flatten(0, 1))[0] for side in (1, -1))
    _assert_close(lookup_twin(plan, tables, points)[1].flatten(0, 1), (ahead - behind) / 2e-8)


@pytest.mark.parametrize("name", ["triplane", "grid", "hash", "flat grid of odd features"])
def test_points_on_and_past_the_border_are_clamped(name):
    plan, tables, _ = _case(name)
    points = torch.tensor(list(itertools.product([-torch.inf, -1, 1, 7], repeat=3)))
    _assert_close(lookup(plan, tables, points, False)[0], lookup_twin(plan, tables, points.clamp(-1, 1))[0])
    assert lookup(plan, tables, torch.full((3, 3), torch.nan), True)[1].isfinite().all()


@pytest.mark.parametrize("count", [0, 1, 32, 33])
def test_a_points_result_does_not_depend_on_its_batch(count):
    plan, tables, points = _case("triplane")
    assert torch.equal(lookup(plan, tables, points[:count], True)[1], lookup(plan, tables, points, True)[1][:, :count])


@pytest.mark.parametrize("threads", [2, 5, 40])
def test_any_number_of_threads_gives_the_same_bits(threads, monkeypatch):
    def results(count):
        monkeypatch.setattr(numba, "get_num_threads", lambda: count)
        plan, tables, points = _case("triplane")
        features, jacobian = lookup(plan, tables, points, True)
        return features, jacobian, *torch.autograd.grad(features.sum() + jacobian.square().sum(), tables)

    assert all(torch.equal(one, other) for one, other in zip(results(1), results(threads), strict=True))


def test_gradients_add_to_those_already_there():
    plan, tables, points = _case("triplane")
    lookup(plan, tables, points, False)[0].sum().backward()
    once = tables[0].grad.clone()
    lookup(plan, tables, points, False)[0].sum().backward()
    _assert_close(tables[0].grad, 2 * once)


@pytest.mark.parametrize(
    ("table", "vertex", "node"),
    [
        (Table((5, 5, 5), 8), (1, 2, 3), 1 + 2 * 5 + 3 * 25),
        (Table((5, 5, 5), 8, log2_most_nodes=7), (1, 2, 3), 1 + 2 * 5 + 3 * 25),
        (Table((9, 9, 9), 8, log2_most_nodes=7), (3, 5, 7), (3 ^ 5 * 2654435761 ^ 7 * 805459861) % 2**32 % 128),
    ],
)
def test_layout_is_tiny_cuda_nns(table, vertex, node):
    plan = LookupPlan((table,), (Term(0, (ONE,) * 8, (Read((), 0, (1.0,) * 8),)),))
    numbered = torch.arange(table.nodes).float()[None, :, None].repeat(1, 1, 8)
    unit_point = (torch.tensor([vertex]) - 0.5) / (table.resolution[0] - 1)
    assert table.nodes == 128
    assert lookup(plan, [numbered], unit_point * 2 - 1, False)[0][0, 0].item() == pytest.approx(node, abs=1e-3)


def test_what_would_read_outside_a_table_is_refused():
    plan, tables, points = _case("triplane")
    with pytest.raises(ValueError, match="shape"):
        lookup(plan, tables[::-1], points, False)
    with pytest.raises(ValueError, match="Points"):
        lookup(plan, tables, points[:, :2], False)
    with pytest.raises(ValueError, match="does not fit"):
        LookupPlan((Table((4, 4), 8),), (Term(0, (ONE,) * 8, (Read((), 1, (1.0,) * 8),)),))
