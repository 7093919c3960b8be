"""Tiny inputs on which each kernel, on any device, must give what its twin gives on the CPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from recon.kernels.adam import adam, adam_twin
from recon.kernels.fusion import Evidence, fuse, fuse_twin
from recon.kernels.launch import map_tensors
from recon.kernels.lookup import lookup
from recon.kernels.lookup_plan import LookupPlan, lookup_twin
from recon.kernels.march import march, march_twin
from recon.kernels.patches import GREY_STEPS, Matching, Patches, Pyramid, correlate, correlate_twin
from recon.kernels.volume import spline, spline_twin
from recon.kernels.walk import walk, walk_twin

ITEMS = 70  # more than a block of threads, and no multiple of one
_TOLERANCE = 5e-3  # of a result's mean size


class Probe(NamedTuple):
    kernel: Callable[..., Any]
    twin: Callable[..., Any]
    inputs: tuple[Any, ...]
    learned: tuple[int, ...] = ()  # the inputs whose gradients count too

    def inputs_on(self, device: torch.device) -> tuple[Any, ...]:
        return map_tensors(self.inputs, lambda tensor: tensor.to(device, copy=True))

    @torch.enable_grad()
    def results(self, function: Callable[..., Any], inputs: tuple[Any, ...]) -> list[Tensor]:
        inputs, leaves = map_tensors(inputs, Tensor.detach), []
        map_tensors(tuple(inputs[at] for at in self.learned), lambda tensor: leaves.append(tensor.requires_grad_()))
        found = function(*inputs)
        # A kernel without a result changes its first input.
        outputs = list(inputs[0] if found is None else [found] if isinstance(found, Tensor) else found)
        if leaves:
            weights = [torch.arange(out.numel(), device=out.device).cos().view(out.shape) for out in outputs]
            outputs += torch.autograd.grad(outputs, leaves, weights)
        return [output.detach() for output in outputs]

    def matches(self, results: list[Tensor]) -> bool:
        for ours, twin in zip(results, self.results(self.twin, self.inputs_on(torch.device("cpu"))), strict=True):
            size = float(twin[twin.isfinite()].abs().mean())
            if not torch.allclose(ours.cpu(), twin, rtol=_TOLERANCE, atol=_TOLERANCE * size):
                return False
        return True

    def agrees(self, device: torch.device) -> bool:
        return self.matches(self.results(self.kernel, self.inputs_on(device)))


def lookup_probe(plan: LookupPlan, count: int = ITEMS, kernel: Callable[..., Any] = lookup) -> Probe:
    generator = torch.Generator().manual_seed(0)
    tables = tuple(torch.randn(table.shape, generator=generator) for table in plan.tables)
    points = torch.rand(count, 3, generator=generator) * 2.1 - 1.05
    return Probe(lambda *inputs: kernel(*inputs, True), lookup_twin, (plan, tables, points), (1,))


def _adam_probe(generator: torch.Generator) -> Probe:
    state = torch.randn(4, ITEMS, 8, generator=generator)
    state[3].square_()
    state[1, ::3] = 0
    return Probe(adam, adam_twin, (state, torch.tensor(0.1), 0.9, 0.99))


def _march_probe(generator: torch.Generator) -> Probe:
    centre = torch.tensor([5.3, 5.6, 6.2])
    ball = (torch.ones(11, 12, 13).nonzero() - centre).norm(dim=1).view(11, 12, 13) - 3
    origins = centre + 20 * normalize(torch.randn(ITEMS, 3, generator=generator))
    directions = normalize(centre + 2 * torch.randn(ITEMS, 3, generator=generator) - origins)
    return Probe(march, march_twin, (ball, origins, directions, torch.tensor(0.5)))


def _walk_probe(generator: torch.Generator) -> Probe:
    scene, shifts = _march_probe(generator).inputs[:3], torch.rand(ITEMS, generator=generator)
    return Probe(walk, walk_twin, (*scene, shifts, torch.tensor(2.0), 6))


def _spline_probe(generator: torch.Generator) -> Probe:
    grid, points = torch.randn(5, 6, 7, generator=generator), torch.rand(ITEMS, 3, generator=generator) * 8 - 1
    return Probe(spline, spline_twin, (grid, points), (0,))


def _fusion_probe(generator: torch.Generator) -> Probe:
    """Two cameras before a rough wall."""
    lens = torch.tensor([[100.0, 0, 10], [0, 100, 8], [0, 0, 1]])
    centres = torch.tensor([[3.13, 4.27, -50], [5.21, 3.38, -50]])
    projections = torch.cat([lens.expand(2, 3, 3), -lens @ centres[..., None]], 2)
    planes = torch.tensor([1 / 52.5, 0, 0]) + torch.randn(2, 4, 5, 3, generator=generator) * 1e-4
    silhouettes = torch.randn(2, 8, 10, generator=generator) * 20
    evidence = Evidence(projections, torch.tensor([20.0, 16, 100]).repeat(2, 1), planes, silhouettes)
    return Probe(
        lambda *inputs: tuple(fuse(*inputs)),
        lambda *inputs: tuple(fuse_twin(*inputs)),
        (evidence, (10, 7, 5), (4, 2), 3.0),
    )


def _patch_probe(generator: torch.Generator) -> Probe:
    """Two cameras side by side before a wall, which shifts by three pixels between them."""
    wall = avg_pool2d(torch.rand(1, 26, 37, generator=generator), 3, 1)[0] * 200 * GREY_STEPS
    pixels = torch.stack([wall[:, 3:], wall[:, :32]]).flatten().short()
    pyramid = Pyramid(pixels, torch.tensor([[[0, 32, 24], [32 * 24, 32, 24]]]))
    how = Matching(torch.tensor([[1], [0]]), torch.cartesian_prod(*[torch.tensor([0.0, 1, -1, 2])] * 2).T, 0.01)
    centres = torch.randint(8, 17, (ITEMS, 2), generator=generator).float()
    views = torch.arange(ITEMS) % 2
    patches = Patches(views, centres, torch.zeros_like(views), torch.tensor([0, -1]).repeat(ITEMS, 1))
    planes = torch.tensor([1.1, 0, 0]) + torch.randn(ITEMS, 3, generator=generator) * torch.tensor([0.02, 0.005, 0.005])
    pairs = torch.eye(3, 4).repeat(2, 1, 1, 1)
    pairs[:, 0, :2, 3] = torch.tensor([[3, 0.3], [-3, -0.3]])
    return Probe(correlate, correlate_twin, (pyramid, how, patches, planes, pairs), (3, 4))


def fixed_probes() -> dict[str, Probe]:
    """Of every kernel but the look-up, which needs an encoder."""
    makers = {
        "adam": _adam_probe,
        "fusion": _fusion_probe,
        "march": _march_probe,
        "patches": _patch_probe,
        "spline": _spline_probe,
        "walk": _walk_probe,
    }
    return {name: make(torch.Generator().manual_seed(0)) for name, make in makers.items()}
