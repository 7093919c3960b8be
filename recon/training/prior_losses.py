"""The losses on depth and normal priors. Both count only where a ray is opaque, and neither pulls on its opacity."""

import torch
from jaxtyping import Float
from torch import Tensor

from recon.rendering.renderer import Rendering
from recon.training.pixels import Batch
from recon.training.regularisers import saturating

_NORMAL_KNEE = 0.2  # radians


def _is_opaque(rendering: Rendering) -> Tensor:
    return rendering.weights.detach().sum(1) > 0.5


def depth_loss(rendering: Rendering, batch: Batch) -> Float[Tensor, ""]:
    """sqrt(1 + e²) - 1, for the error e in units of the prior's own: quadratic within that, and linear beyond."""
    assert batch.priors is not None
    errors = torch.where(_is_opaque(rendering), rendering.depth - batch.priors.depth, 0) * batch.priors.depth_weights
    return ((1 + errors.square()).sqrt() - 1).mean()


def normal_loss(rendering: Rendering, batch: Batch) -> Float[Tensor, ""]:
    """Quadratic in small angles and logarithmic in large ones, since a prior blurs edges and invents some."""
    assert batch.priors is not None
    costs = saturating(rendering.normals - batch.priors.normals, _NORMAL_KNEE)
    return (costs * batch.priors.normal_weights * _is_opaque(rendering)).mean()
