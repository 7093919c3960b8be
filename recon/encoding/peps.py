"""PEPS: which channels of a table are read at which projection of a point."""

from recon.kernels.lookup_plan import IDENTITY, Read, cosine, sine


def kept_channels(features: int, levels: int, alpha: float) -> list[tuple[int, int, list[int]]]:
    """The Pink aggregator, as (level, projection, channels). alpha 0 keeps every channel of every projection."""
    kept = [(0, IDENTITY, list(range(features)))]
    start = 0
    for level in range(1, levels + 1):
        end = start + max(1, int(features / 2 ** (alpha * level)))
        kept.append((level, cosine(level), [channel % features for channel in range(start, end)]))
        kept.append((level, sine(level), [channel % features for channel in range(-end, -start)]))
        start = end
    return kept


def peps_blocks(features: int, levels: int, alpha: float, lanes: int, decay: float) -> list[tuple[Read, ...]]:
    """The kept channels, packed into blocks of `lanes` output columns; level i is scaled by decay^i.

    A channel stays in its own lane, and reads whose lanes differ share a block. That is the concatenation, permuted.
    """
    blocks: list[list[Read]] = []
    for level, projection, channels in kept_channels(features, levels, alpha):
        for first in sorted({channel - channel % lanes for channel in channels}):
            read = Read(projection, first, tuple(decay**level * (first + lane in channels) for lane in range(lanes)))
            free = (block for block in blocks if not any(_overlap(read, other) for other in block))
            if (block := next(free, None)) is None:
                blocks.append([read])
            else:
                block.append(read)
    return [tuple(block) for block in blocks]


def _overlap(one: Read, other: Read) -> bool:
    return any(a and b for a, b in zip(one.gains, other.gains, strict=True))
