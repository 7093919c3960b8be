"""The model behaves as any torch module."""

import pytest
import torch

from recon.experiment.folder import Folder


@pytest.fixture
def model(trained):
    return Folder(trained).load().model


@pytest.fixture
def rays(model):
    pixels = model.rig.given().projections[0, :, 3]
    offsets = torch.cartesian_prod(*[torch.arange(-4.0, 5)] * 2)
    return model.rig.given().rays(torch.zeros(len(offsets), dtype=torch.long), pixels[:2] / pixels[2] + offsets)


def test_autograd_reaches_points_and_tables_and_leaves_no_trace(model):
    points = (torch.rand(40, 3, generator=torch.Generator().manual_seed(0)) - 0.5).mul(0.5).requires_grad_()
    table, plain = model.field.encoder.bands[0].table, model.field(points.detach())
    table.grad = torch.zeros_like(table)
    by_points, by_table = torch.autograd.grad(model.field(points).sdf.sum(), [points, table])
    torch.testing.assert_close(by_points, plain.gradient, atol=2e-3, rtol=0)
    (by_kernel,) = torch.autograd.grad(plain.sdf.sum(), table)
    assert (by_kernel - by_table).norm() < 1e-2 * by_table.norm() and not table.grad.any()


def test_a_stock_optimiser_moves_the_rendered_depth_where_it_is_asked(model, rays):
    before, optimiser = model.render(rays), torch.optim.Adam(model.field.encoder.parameters(), 0.03)
    met, step = before.opacity > 0.99, model.rig.footprint / 4
    for _ in range(25):
        model.zero_grad()
        (model(rays).depth - before.depth - step)[met].square().mean().div(step**2).backward()
        optimiser.step()
    assert met.sum() > 20 and (model.render(rays).depth - before.depth)[met].median() == pytest.approx(step, rel=0.3)


def test_the_rendered_depth_is_on_the_surface_and_the_normals_have_a_gradient(model, rays):
    shown = model(rays)
    points = (rays.origins + shown.depth[:, None] * rays.directions)[shown.opacity > 0.99].detach()
    assert model.field.sdf(points).abs().median() < model.rig.footprint / 20
    assert torch.autograd.grad(shown.normals[:, 0].sum(), model.field.encoder.bands[0].table)[0].any()
