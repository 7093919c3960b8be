"""PEPS: which channels of an encoder are kept at which projection of a point."""

from typing import NamedTuple

from recon.encoding.sinusoids import octave
from recon.kernels.lookup_plan import Read, Sinusoids


class Projection(NamedTuple):
    level: int
    sinusoids: Sinusoids
    channels: list[int]


def projections(features: int, levels: int, alpha: float) -> list[Projection]:
    """x, then C_i and S_i for each level, with the Pink aggregator's channels. alpha 0 keeps every channel."""
    kept = [Projection(0, (), list(range(features)))]
    start = 0
    for level in range(1, levels + 1):
        end = start + max(1, int(features / 2 ** (alpha * level)))
        sine, cosine = octave(level)
        kept.append(Projection(level, (cosine,), [channel % features for channel in range(start, end)]))
        kept.append(Projection(level, (sine,), [channel % features for channel in range(-end, -start)]))
        start = end
    return kept


def peps_blocks(kept: list[Projection], lanes: int, decay: float) -> list[list[Read]]:
    """The kept channels, packed into blocks of `lanes` output columns; level i is scaled by decay^i.

    A channel stays in its own lane, and reads whose lanes differ share a block. That is the concatenation, permuted.
    """
    blocks: list[list[Read]] = []
    for level, sinusoids, channels in kept:
        for first in sorted({channel - channel % lanes for channel in channels}):
            read = Read(sinusoids, first, tuple(decay**level * (first + lane in channels) for lane in range(lanes)))
            free = (block for block in blocks if not any(_overlap(read, other) for other in block))
            if (block := next(free, None)) is None:
                blocks.append([read])
            else:
                block.append(read)
    return blocks


def _overlap(one: Read, other: Read) -> bool:
    return any(a and b for a, b in zip(one.gains, other.gains, strict=True))
