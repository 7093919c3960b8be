"""The losses on rays: what is rendered against the photos and their outlines."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from recon.rendering.renderer import Rendering
from recon.training.pixels import Batch

_WHOLE = 0.9  # of a pixel's mask; below it, the background tints the pixel
_TYPICAL_ERROR = 2.3 / 255  # the mean colour error at which the relative loss weighs as much as L1
_OUTLIER = 3  # mean errors, beyond which an error pulls less and less


class ColourFit(NamedTuple):
    loss: Float[Tensor, ""]
    errors: Float[Tensor, "rays 3"]  # the rendered less the photographed colours
    counts: Float[Tensor, " rays"]  # how much each ray counts


def relative_colour(rendering: Rendering, batch: Batch) -> ColourFit:
    """Errors count in units of the batch's mean error, so photos that are explained less well pull less.

    Fading never pays where the outline or the solid says that the object is there. Where the outline is in doubt the
    backdrop shows through, and the photo decides.
    """
    opacity, solid = rendering.opacity, rendering.samples.enters
    counts = (opacity > 1e-3) * (1 - batch.certainty)
    if batch.masks is not None:
        counts = counts + batch.certainty * (batch.masks > _WHOLE) * opacity.detach()
        solid = solid | (batch.certainty > 0.5)
    over_backdrop = rendering.colour + (1 - opacity[:, None]) * batch.behind
    errors = torch.where(solid[:, None], rendering.own_colour, over_backdrop) - batch.colours
    mean = (errors.detach().abs().mean(1) @ counts / counts.sum().clamp(min=1e-9)).clamp(min=0.5 / 255)
    sizes = ((errors / mean).square() + 0.25).sqrt().mean(1)
    costs = (sizes / _OUTLIER).log1p() * ((_OUTLIER + 1) * _TYPICAL_ERROR)
    return ColourFit((costs * counts).mean(), errors, counts)


def neus_colour(rendering: Rendering, batch: Batch) -> ColourFit:
    """L1, summed over the channels, inside the masks if there are any."""
    errors = rendering.colour + (1 - rendering.opacity[:, None]) * batch.behind - batch.colours
    counts = torch.ones_like(rendering.opacity) if batch.masks is None else batch.masks
    return ColourFit(errors.abs().sum(1) @ counts / (counts.sum() + 1e-5), errors, counts)


def outline_mask(rendering: Rendering, batch: Batch) -> Float[Tensor, ""]:
    """Cross-entropy, as far as the outline is certain. A ray that enters the solid is opaque already."""
    assert batch.masks is not None
    log_opacity = torch.where(rendering.samples.enters, 0, rendering.opacity.clamp(min=1e-12).log())
    return -(batch.certainty * (batch.masks * log_opacity + (1 - batch.masks) * rendering.log_transmittance)).mean()


def neus_mask(rendering: Rendering, batch: Batch) -> Float[Tensor, ""]:
    assert batch.masks is not None
    return binary_cross_entropy(rendering.weights.sum(1).nan_to_num().clamp(1e-3, 1 - 1e-3), batch.masks)


COLOUR_LOSSES: dict[str, Callable[[Rendering, Batch], ColourFit]] = {"relative": relative_colour, "neus": neus_colour}
MASK_LOSSES: dict[str, Callable[[Rendering, Batch], Tensor]] = {"outline": outline_mask, "neus": neus_mask}
