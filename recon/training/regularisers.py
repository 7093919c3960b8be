"""The losses on the field itself, which rule where the photos say little."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import normalize

from recon.kernels.launch import Scalar
from recon.rendering.occupancy import OccupancyGrid


class Probes(NamedTuple):
    """Points all over the surface, seen or not, and the field there."""

    points: Float[Tensor, "n 3"]
    sdf: Float[Tensor, " n"]
    normals: Float[Tensor, "3 n 3"]  # a little to one side of each point, at it, and to the other side


@torch.no_grad()
def probe_points(
    occupancy: OccupancyGrid, count: int, spacing: Scalar, generator: torch.Generator
) -> Float[Tensor, "3 count 3"]:
    """Rows of three points along the surface, about `spacing` apart."""
    points = occupancy.scatter_points(count, generator)
    distance, gradient = occupancy.volume(points)
    normals, draws = normalize(gradient), torch.randn(count, 3, generator=generator, device=points.device)
    # Most of the way to the surface, so that the eikonal loss still holds a little to either side of it.
    points -= 0.8 * distance[:, None] * normals
    lengths = spacing * (0.5 + torch.rand(count, 1, generator=generator, device=points.device))
    aside = normalize(torch.linalg.cross(draws, normals)) * lengths
    return torch.stack([points - aside, points, points + aside])


def saturating(differences: Float[Tensor, "n 3"], knee: float) -> Float[Tensor, " n"]:
    """knee log(1 + |d|^2 / knee^2), which is quadratic below the knee and logarithmic above, so edges stay sharp."""
    return knee * (differences.square().sum(1) / knee**2).log1p()


def eikonal_loss(gradients: Float[Tensor, "n 3"], counted: Bool[Tensor, " n"]) -> Float[Tensor, ""]:
    """The mean of (|grad S| - 1)^2 (Gropp et al. 2020)."""
    lengths = torch.where(counted[:, None], gradients, 3**-0.5).norm(dim=1)
    return (lengths - 1).square().sum() / counted.sum().clamp(min=1)


def smoothness_loss(normals: Float[Tensor, "3 n 3"], knee: float) -> Float[Tensor, ""]:
    """How much the surface bends."""
    return saturating(normals[0] - normals[2], knee).mean()


def curvature_loss(normals: Float[Tensor, "3 n 3"], knee: float) -> Float[Tensor, ""]:
    """How much its bending changes. Balls and cylinders cost next to nothing, so this neither shrinks nor flattens."""
    return saturating(normals[0] + normals[2] - 2 * normals[1], knee).mean()
