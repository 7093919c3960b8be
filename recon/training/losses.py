"""The losses on single rays and points."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import normalize

from recon.rendering.renderer import Rendering
from recon.training.pixels import Batch

_SMOOTH_KNEE = 0.1  # radians; larger bends cost in proportion, not squared, so that edges stay sharp


def colour_errors(
    rendering: Rendering, gains: Float[Tensor, "rays 3"], batch: Batch, enters: Bool[Tensor, " rays"]
) -> tuple[Float[Tensor, "rays 3"], Float[Tensor, " rays"]]:
    """The rendered less the photographed colours, and how much each ray counts.

    Fading never pays where a mask or the solid says that the object is there. Elsewhere the backdrop shows through,
    which is what places the outline without masks.
    """
    shown, opacity = rendering.colour * gains, rendering.opacity[:, None]
    opaque = shown / opacity.clamp(min=1e-4)
    if batch.masks is not None:
        return opaque - batch.colours, batch.masks * rendering.opacity.detach()
    assert batch.behind is not None
    errors = torch.where(enters[:, None], opaque, shown + (1 - opacity) * batch.behind) - batch.colours
    return errors, (rendering.opacity > 1e-3).float()


def mask_loss(rendering: Rendering, masks: Float[Tensor, " rays"], enters: Bool[Tensor, " rays"]) -> Float[Tensor, ""]:
    """Cross-entropy. A ray that enters the solid is opaque already; asking for more would inflate the surface."""
    log_opacity = torch.where(enters, 0, rendering.opacity.clamp(min=1e-12).log())
    return -(masks * log_opacity + (1 - masks) * rendering.log_clear).mean()


def eikonal_loss(gradients: Float[Tensor, "n 3"]) -> Float[Tensor, ""]:
    return (gradients.norm(dim=1) - 1).square().mean()


def smoothness_loss(one: Float[Tensor, "n 3"], other: Float[Tensor, "n 3"]) -> Float[Tensor, ""]:
    """How much the normals differ, given the gradients at pairs of nearby points."""
    bends = (normalize(one) - normalize(other)).square().sum(1)
    return (bends + _SMOOTH_KNEE**2).sqrt().mean() - _SMOOTH_KNEE
