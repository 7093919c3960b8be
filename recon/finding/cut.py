"""A graph cut in its continuous form (Chan, Esedoglu and Nikolova), by Chambolle and Pock's steps."""

import numpy as np
from jaxtyping import Float

from recon.finding.shots import Map

_STEPS = 60
_RATE = 0.08  # of the shares; the flows' rate is as high as that allows


def cheapest_cut(gains: Map, costs: Float[np.ndarray, "2 height width"], start: Map) -> Map:
    """Each pixel's share in the region that gains most, less the costs of parting from those below and beside."""
    share, ahead = start, start
    down, across = np.zeros_like(gains[:-1]), np.zeros_like(gains[:, :-1])
    below, beside = costs[0, :-1].astype(np.float32), costs[1, :, :-1].astype(np.float32)
    for _ in range(_STEPS):
        down = np.maximum(np.minimum(down + np.diff(ahead, axis=0) / (8 * _RATE), below), -below)
        across = np.maximum(np.minimum(across + np.diff(ahead, axis=1) / (8 * _RATE), beside), -beside)
        pull = gains.copy()
        pull[:-1] += down
        pull[1:] -= down
        pull[:, :-1] += across
        pull[:, 1:] -= across
        moved = (share + _RATE * pull).clip(0, 1)
        share, ahead = moved, 2 * moved - share
    return share
