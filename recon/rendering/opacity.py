"""From signed distances to rendering weights, as in NeuS."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import logsigmoid

from recon.rendering.samples import Along

REACH = 5.0  # s * S beyond which the weights count as zero
FLATTEST = -0.2  # the slope of S that is assumed along rays that enter more obliquely


def log_transmittance_between(
    entering: Float[Tensor, "*shape"], leaving: Float[Tensor, "*shape"]
) -> Float[Tensor, "*shape"]:
    """log(1 - alpha) of sections, given s * S at their ends: alpha = max(0, 1 - Psi(leaving) / Psi(entering))."""
    return (logsigmoid(leaving) - logsigmoid(entering)).clamp(max=0)


def section_log_transmittance(
    density: str, sdf: Along, drops: Along, lengths: Along, sharpness: Tensor | float
) -> Along:
    """log(1 - alpha) of sections, from S at their middles and how much S `drops` across them."""
    logits, fall = sdf * sharpness, drops * sharpness
    if density == "neus":
        return log_transmittance_between(logits + fall / 2, logits - fall / 2)
    if density == "hf_neus":
        # NeuS's density, s (Psi(S) - 1) dS/dt, taken as constant over the section.
        return -torch.sigmoid(-logits) * fall
    # VolSDF's: the Laplace distribution's CDF at -S, over beta. Written without sign(), whose gradient is zero.
    inside = (-logits).clamp(max=0).exp() / 2 + (1 - logits.clamp(max=0).exp()) / 2
    return -sharpness * inside * lengths


def composite(
    log_transmittance: Float[Tensor, "rays sections"],
) -> tuple[Float[Tensor, "rays sections"], Float[Tensor, " rays"]]:
    """The weights alpha_i * prod_{j<i} (1 - alpha_j), and the log of what passes through every section."""
    through = log_transmittance.cumsum(1)
    return -log_transmittance.expm1() * (through - log_transmittance).exp(), through[:, -1]
