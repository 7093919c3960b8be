"""Finding a few cells on every piece of a surface, from which the rest of it can be followed."""

from collections.abc import Callable
from itertools import product

import numpy as np
from jaxtyping import Float, Int

from recon.mesh.lattice import Lattice, key_nodes, node_keys, sorted_unique

NodeField = Callable[[Int[np.ndarray, "nodes 3"]], Float[np.ndarray, " nodes"]]
NodePairs = Int[np.ndarray, "pairs 2 3"]  # two nodes on different sides of the surface

_COARSE_CELLS = 64
# A point is within sqrt(3) / 2 steps of a node, and the field may change twice as fast as a distance.
_REACH = np.sqrt(3)
# Towards a surface the field falls by at least 0.5 / sqrt(3) a step along some axis; less than this is a hollow.
_LEAST_FALL = 0.15
_NEIGHBOURS = np.array(list(product((-1, 0, 1), repeat=3)))


def seed_cells(field: NodeField, lattice: Lattice) -> Int[np.ndarray, " cells"]:
    """Keys of cells that the surface crosses, also of pieces that slip between the nodes of the coarse search."""
    stride = -(-int(lattice.shape.max() - 2) // _COARSE_CELLS)
    axes = [np.r_[0, np.arange(1, size - 2, stride), size - 2, size - 1] for size in lattice.shape]
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    values = field(nodes.reshape(-1, 3)).reshape(nodes.shape[:3])

    pairs = []
    hollow = np.abs(values) < _REACH * stride * lattice.spacing
    for axis in range(3):
        along, at, flags = (np.moveaxis(array, axis, 0) for array in (values, nodes, hollow))
        crossed = (along[1:] < 0) != (along[:-1] < 0)
        pairs.append(np.stack([at[:-1][crossed], at[1:][crossed]], axis=1))
        rise = np.diff(np.abs(along), axis=0) / (stride * lattice.spacing)
        flags[:-1] &= ~crossed & (rise > -_LEAST_FALL)
        flags[1:] &= ~crossed & (rise < _LEAST_FALL)
    pairs += _descend(field, lattice, nodes[hollow], stride)
    return sorted_unique(node_keys(_bisect(field, np.concatenate(pairs)).min(axis=1)))


def _descend(field: NodeField, lattice: Lattice, nodes: Int[np.ndarray, "nodes 3"], step: int) -> list[NodePairs]:
    """Walks towards zero in ever smaller steps, to meet the thin pieces that hollows of the coarse field may hide."""
    pairs = []
    while step > 1 and len(nodes):
        step = -(-step // 2)
        around = np.clip(nodes[:, None] + step * _NEIGHBOURS, 1, lattice.shape - 2)
        keys, places = np.unique(node_keys(around), return_inverse=True)
        values = field(key_nodes(keys))[places].reshape(around.shape[:2])
        rows = np.arange(len(nodes))
        crossed = (values.min(axis=1) < 0) & (values.max(axis=1) >= 0)
        pairs.append(np.stack([around[rows, values.argmin(axis=1)], around[rows, values.argmax(axis=1)]], 1)[crossed])
        nearest = np.abs(values).argmin(axis=1)
        hopeful = ~crossed & (np.abs(values[rows, nearest]) < _REACH * step * lattice.spacing)
        nodes = key_nodes(sorted_unique(node_keys(around[rows, nearest][hopeful])))
    return pairs


def _bisect(field: NodeField, pairs: NodePairs) -> NodePairs:
    """Narrows each pair until both nodes are corners of one cell."""
    first_inside = field(pairs[:, 0]) < 0
    while len(wide := np.flatnonzero(np.abs(pairs[:, 0] - pairs[:, 1]).max(axis=1) > 1)):
        middles = pairs[wide].sum(axis=1) // 2
        pairs[wide, ((field(middles) < 0) != first_inside[wide]).astype(int)] = middles
    return pairs
