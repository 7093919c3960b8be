"""A regular grid whose nodes are named by one integer, and values stored only in the blocks of it that are used."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int, Shaped

_AXIS_BITS = 16
_BLOCK_BITS = 3
# What a step along x, y or z adds to a node's key.
KEY_STEPS = np.array([1 << 2 * _AXIS_BITS, 1 << _AXIS_BITS, 1])


def node_keys(nodes: Int[np.ndarray, "*batch 3"]) -> Int[np.ndarray, "*batch"]:
    return nodes @ KEY_STEPS


def key_nodes(keys: Int[np.ndarray, "*batch"]) -> Int[np.ndarray, "*batch 3"]:
    return np.stack(split_keys(keys), axis=-1)


def split_keys(keys: Int[np.ndarray, "*batch"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    mask = (1 << _AXIS_BITS) - 1
    return keys >> 2 * _AXIS_BITS, (keys >> _AXIS_BITS) & mask, keys & mask


def sorted_unique(keys: Int[np.ndarray, "*batch"]) -> Int[np.ndarray, " distinct"]:
    """As np.unique, whose hash table is several times slower than a sort on millions of integers."""
    keys = np.sort(keys, axis=None)
    first = np.ones(len(keys), bool)
    first[1:] = keys[1:] != keys[:-1]
    return keys[first]


@dataclass(frozen=True)
class Lattice:
    """Cubic cells over a box. The outermost nodes, at index 0 and `shape - 1`, lie outside it and all others inside."""

    origin: Float[np.ndarray, " 3"]
    spacing: float
    shape: Int[np.ndarray, " 3"]

    @classmethod
    def over(cls, lower: Float[np.ndarray, " 3"], upper: Float[np.ndarray, " 3"], resolution: int) -> "Lattice":
        spacing = float((upper - lower).max()) / resolution
        shape = np.maximum(np.rint((upper - lower) / spacing).astype(int), 1) + 2
        return cls((lower + upper - (shape - 1) * spacing) / 2, spacing, shape)

    @classmethod
    def from_corner(cls, lower: Float[np.ndarray, " 3"], upper: Float[np.ndarray, " 3"], spacing: float) -> "Lattice":
        """A lattice whose box starts at `lower`, half a cell before the first inner node, and covers `upper`."""
        return cls(lower - spacing / 2, spacing, np.ceil((upper - lower) / spacing).astype(int) + 2)

    @property
    def box(self) -> Float[np.ndarray, "2 3"]:
        return self.positions(np.array([[0.5] * 3, self.shape - 1.5]))

    def coordinates(self, points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return (points - self.origin) / self.spacing

    def all_positions(self) -> Float[np.ndarray, "x y z 3"]:
        return self.positions(np.moveaxis(np.indices(tuple(self.shape)), 0, -1))

    def positions(self, nodes: Shaped[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 3"]:
        return self.origin + nodes * self.spacing

    def is_inner(self, nodes: Int[np.ndarray, "*batch 3"]) -> Shaped[np.ndarray, "*batch"]:
        inner = (nodes > 0) & (nodes < self.shape - 1)
        return inner[..., 0] & inner[..., 1] & inner[..., 2]


class BlockStore:
    """One value a node, `fill` at first. Memory is taken in blocks of 8³ nodes, when one of them is first addressed."""

    def __init__(self, shape: Int[np.ndarray, " 3"], fill: np.generic) -> None:
        self._fill = fill
        self._blocks = (shape >> _BLOCK_BITS) + 1
        self._starts = np.full(self._blocks.prod(), -1)
        self._used = 0
        self.values = np.full(0, fill)

    def addresses(self, keys: Int[np.ndarray, "*batch"]) -> Int[np.ndarray, "*batch"]:
        """Where the nodes are in `values`. This may replace `values` by a longer array; addresses stay valid."""
        x, y, z = (axis.astype(np.int32) for axis in split_keys(keys))
        bits, low = _BLOCK_BITS, (1 << _BLOCK_BITS) - 1
        blocks = ((x >> bits) * int(self._blocks[1]) + (y >> bits)) * int(self._blocks[2]) + (z >> bits)
        starts = self._starts[blocks]
        if (absent := starts < 0).any():
            self._allocate(sorted_unique(blocks[absent]))
            starts[absent] = self._starts[blocks[absent]]
        return starts + ((x & low) << 2 * bits | (y & low) << bits | z & low)

    def _allocate(self, blocks: Int[np.ndarray, " blocks"]) -> None:
        size = 1 << 3 * _BLOCK_BITS
        self._starts[blocks] = self._used + size * np.arange(len(blocks))
        self._used += size * len(blocks)
        if self._used > len(self.values):
            grown = np.full(self._used * 5 // 4, self._fill)
            grown[: len(self.values)] = self.values
            self.values = grown
