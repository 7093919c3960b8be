"""A graph cut in its continuous form (Chan, Esedoglu and Nikolova), by Chambolle and Pock's steps."""

import numba
import numpy as np
from jaxtyping import Float

from recon.finding.shots import Map

_STEPS = 60
_RATE = np.float32(0.08)  # of the shares
_FLOW_RATE = 1 / (8 * _RATE)  # as high as that allows


def cheapest_cut(gains: Map, costs: Float[np.ndarray, "2 height width"], start: Map) -> Map:
    """Each pixel's share in the region that gains most, less the costs of parting from those below and beside."""
    # In rows laid end to end, with a margin that nothing flows into, every step is one loop without a branch.
    share, pulls = (np.pad(part.astype(np.float32), 1) for part in (start, gains))
    below, beside = np.zeros((2, *share.shape), np.float32)
    below[1:-2, 1:-1], beside[1:-1, 1:-2] = costs[0, :-1], costs[1, :, :-1]
    _relax(share.ravel(), pulls.ravel(), below.ravel(), beside.ravel(), share.shape[1])
    return share[1:-1, 1:-1]


@numba.njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _relax(share: np.ndarray, gains: np.ndarray, below: np.ndarray, beside: np.ndarray, width: int) -> None:
    ahead, down, across = share.copy(), np.zeros_like(share), np.zeros_like(share)
    # Slices tell the compiler that no index is negative.
    lower, right, own_share, own_ahead, own_gains = (
        ahead[width:],
        ahead[1:],
        share[width:],
        ahead[width:],
        gains[width:],
    )
    own_down, own_across, left = down[width:], across[width:], across[width - 1 :]
    for _ in range(_STEPS):
        for at in range(len(lower)):
            down[at] = max(min(down[at] + (lower[at] - ahead[at]) * _FLOW_RATE, below[at]), -below[at])
        for at in range(len(right)):
            across[at] = max(min(across[at] + (right[at] - ahead[at]) * _FLOW_RATE, beside[at]), -beside[at])
        for at in range(len(own_share)):
            pull = own_gains[at] + own_down[at] - down[at] + own_across[at] - left[at]
            moved = max(min(own_share[at] + _RATE * pull, np.float32(1)), np.float32(0))
            own_ahead[at], own_share[at] = moved + moved - own_share[at], moved
