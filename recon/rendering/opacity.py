"""From signed distances to rendering weights, as in NeuS."""

from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import logsigmoid


def log_clarity(entering: Float[Tensor, "*shape"], leaving: Float[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    """log(1 - alpha) of sections, given s * S at their ends: alpha = max(0, 1 - Psi(leaving) / Psi(entering))."""
    return (logsigmoid(leaving) - logsigmoid(entering)).clamp(max=0)


def composite(
    log_clear: Float[Tensor, "rays sections"],
) -> tuple[Float[Tensor, "rays sections"], Float[Tensor, " rays"]]:
    """The weights alpha_i * prod_{j<i} (1 - alpha_j), and the log of what passes through every section."""
    through = log_clear.cumsum(1)
    return -log_clear.expm1() * (through - log_clear).exp(), through[:, -1]
