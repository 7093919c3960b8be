"""tinycudann as a back end: each of our tables is, as it stands, the parameters of a one-level grid of theirs."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon.encoding.encoder import Encoder
from recon.errors import InputError
from recon.kernels import lookup as own
from recon.kernels.lookup_plan import INTERPOLATE, ONE, Function, LookupPlan, Table, Term


def library() -> Any:
    try:
        import tinycudann
    except (ImportError, OSError) as error:
        raise InputError(
            f"tinycudann did not load ({error}). It needs an NVIDIA GPU and the CUDA toolkit: pip install "
            "'setuptools<81' ninja, then pip install "
            "--no-build-isolation git+https://github.com/NVlabs/tiny-cuda-nn/#subdirectory=bindings/torch"
        ) from error
    return tinycudann


def serves(plan: LookupPlan) -> bool:
    """Its grids are squares or cubes of 1, 2, 4 or 8 features, and always interpolate."""
    return (
        plan.lanes in (1, 2, 4, 8)
        and {len(set(table.resolution)) for table in plan.tables} == {1}
        and all(read.corner == INTERPOLATE for term in plan.terms for read in term.reads)
    )


def use_in(module: nn.Module) -> None:
    """Makes each of its encoders that tinycudann can serve read its tables that way."""
    for part in module.modules():
        if isinstance(part, Encoder) and serves(part.plan):
            part.lookup = lookup


def _grid(table: Table, features: int) -> Any:
    kind = {"type": "Hash", "log2_hashmap_size": table.log2_most_nodes} if table.hashed else {"type": "Dense"}
    level = {"n_levels": 1, "n_features_per_level": features, "base_resolution": table.resolution[0]}
    settings = {"otype": "Grid", "interpolation": "Linear", "per_level_scale": 2.0} | kind | level
    return library().Encoding(len(table.resolution), settings, dtype=torch.float32)


def _sample(
    grid: Any,
    entries: Float[Tensor, "nodes lanes"],
    resolution: int,
    places: Float[Tensor, "4 n reads axes"],
    slopes: bool,
) -> Float[Tensor, "4 n reads lanes"]:
    """Here and below, the first axis holds a value and then, if `slopes`, its derivatives along x, y and z.

    Its own derivatives take a backward pass a channel. A grid is linear along each axis of a cell, so the difference
    between two more samples in the cell is the derivative too.
    """
    scale, axes = resolution - 1, places.shape[-1]
    samples = here = (places[:1] + 1) / 2
    if slopes:
        middle = (here * scale + 0.5).floor() / scale
        moved = torch.eye(axes, dtype=torch.bool, device=here.device)[:, None, None]
        samples = torch.cat([here, *(torch.where(moved, middle + side / scale, here) for side in (-0.25, 0.25))])
    found = torch.func.functional_call(grid, {"params": entries.flatten()}, samples.reshape(-1, axes))
    found = found.reshape(*samples.shape[:-1], -1)
    if not slopes:
        return found
    low, high = found[1:].chunk(2)
    return torch.cat([found[:1], torch.einsum("dnra,anrl->dnrl", places[1:], (high - low) * scale)])


class _Program:
    """A plan with its reads gathered into one call for each slice of a table."""

    def __init__(self, plan: LookupPlan, device: torch.device) -> None:
        self.plan, lanes = plan, plan.lanes
        reads = [((t.table, t.part, read.channel), at, read) for at, t in enumerate(plan.terms) for read in t.reads]
        reads.sort(key=lambda entry: entry[0])
        slices = [entry[0] for entry in reads]
        self.slices = {key: slices.count(key) for key in slices}
        self.grids = [_grid(table, lanes) for table in plan.tables]
        # Our own kernel works out the sinusoids: each term's factors, then where each read is.
        functions = [factor for term in plan.terms for factor in term.factors]
        functions += [Function(a, r.projection) for _, at, r in reads for a in plan.terms[at].axes[: plan.dimensions]]
        functions += [ONE] * (-len(functions) % lanes)
        starts = range(0, len(functions), lanes)
        self.sinusoids = LookupPlan((), tuple(Term(at, tuple(functions[at : at + lanes])) for at in starts))
        self.gains = torch.tensor([read.gains for *_, read in reads], dtype=torch.float32, device=device)
        self.owners = torch.tensor([at for _, at, _ in reads], device=device)
        self.blocks = torch.tensor([term.column // lanes for term in plan.terms], device=device)
        self.plain = torch.tensor([[float(not term.reads)] for term in plan.terms], device=device)

    def __call__(self, tables: Sequence[Tensor], points: Float[Tensor, "n 3"], slopes: bool) -> Tensor:
        plan, lanes = self.plan, self.plan.lanes
        values, derivatives = own.lookup(self.sinusoids, [], points, slopes)
        sinusoids, split = torch.cat([values[None], derivatives]), len(plan.terms) * lanes
        factors = sinusoids[..., :split].unflatten(2, (-1, lanes))
        places = sinusoids[..., split : split + len(self.gains) * plan.dimensions].unflatten(2, (-1, plan.dimensions))
        samples = [
            _sample(self.grids[i], tables[i][part, :, first : first + lanes], plan.tables[i].resolution[0], at, slopes)
            for (i, part, first), at in zip(self.slices, places.split(list(self.slices.values()), 2), strict=True)
        ]
        sums = torch.zeros_like(factors).index_add(2, self.owners, torch.cat(samples, 2) * self.gains)
        value = sums[:1] + self.plain
        terms = torch.cat([value * factors[:1], sums[1:] * factors[:1] + value * factors[1:]])
        blocks = terms.new_zeros(*terms.shape[:2], plan.columns // lanes, lanes)
        return blocks.index_add(2, self.blocks, terms).flatten(2)


_program = cache(_Program)


def lookup(
    plan: LookupPlan, tables: Sequence[Tensor], points: Float[Tensor, "n 3"], slopes: bool
) -> tuple[Float[Tensor, "n columns"], Float[Tensor, "axes n columns"]]:
    """As `kernels.lookup.lookup`."""
    if not len(points) or points.requires_grad:
        return own.lookup(plan, tables, points, slopes)
    result = _program(plan, points.device)(tables, points, slopes)
    return result[0], result[1:]
