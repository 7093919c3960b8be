"""Finding the faces of a mesh that pass through others."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree

from recon.geometry.vectors import Points
from recon.mesh.march import Faces

_FACES_AT_ONCE = 20_000
# Faces are searched for in classes of size, each this much larger than the last.
_SIZE_RATIO = 1.5


def crossing_faces(
    vertices: Points, faces: Faces, suspects: Bool[np.ndarray, " faces"] | None = None
) -> Bool[np.ndarray, " faces"]:
    """Which faces cross another. With `suspects`, only the pairs that include one of them are tried."""
    corners = np.ascontiguousarray(vertices[faces].transpose(1, 2, 0))
    crossing = np.zeros(len(faces), bool)
    for first, second in _near_pairs(corners, suspects):
        shared = faces[first].T[:, None] == faces[second].T
        rows = np.flatnonzero(shared.sum(axis=(0, 1)) < 2)
        first, second, shared = first[rows], second[rows], shared[..., rows]
        one, other = corners[..., first], corners[..., second]
        hit = _pierces(one, other, shared.any(axis=1)) | _pierces(other, one, shared.any(axis=0))
        crossing[first[hit]] = crossing[second[hit]] = True
    return crossing


def _near_pairs(
    corners: Float[np.ndarray, "3 3 faces"], suspects: Bool[np.ndarray, " faces"] | None
) -> Iterator[tuple[Int[np.ndarray, " pairs"], Int[np.ndarray, " pairs"]]]:
    """Batches of the pairs whose bounding boxes meet."""
    lows, highs = corners.min(axis=0), corners.max(axis=0)
    centres = ((lows + highs) / 2).T
    radii = np.linalg.norm(corners - centres.T, axis=1).max(axis=0)
    classes = np.ceil(np.log(np.maximum(radii / np.median(radii), 1)) / np.log(_SIZE_RATIO))
    groups = [np.flatnonzero(classes == size) for size in np.unique(classes)]
    trees = [KDTree(centres[group], balanced_tree=False) for group in groups]
    for rank, group in enumerate(groups):
        asking = group if suspects is None else group[suspects[group]]
        for start in range(0, len(asking), _FACES_AT_ONCE):
            batch = asking[start : start + _FACES_AT_ONCE]
            tree = KDTree(centres[batch], balanced_tree=False)
            for other in range(rank + 1 if suspects is None else len(groups)):
                reach = radii[batch].max() + radii[groups[other]].max()
                pairs = tree.sparse_distance_matrix(trees[other], reach, output_type="ndarray")
                first, second = batch[pairs["i"]], groups[other][pairs["j"]]
                near = pairs["v"] <= radii[first] + radii[second]
                if suspects is None and other == rank:
                    near &= first < second
                for low, high in zip(lows, highs, strict=True):
                    first, second = first[near], second[near]
                    near = (low[first] <= high[second]) & (low[second] <= high[first])
                yield first[near], second[near]


def _pierces(
    one: Float[np.ndarray, "3 3 pairs"], other: Float[np.ndarray, "3 3 pairs"], shared: Bool[np.ndarray, "3 pairs"]
) -> Bool[np.ndarray, " pairs"]:
    """Whether a side of `one` that ends in no shared corner passes through `other`."""
    normals = np.cross(other[1] - other[0], other[2] - other[0], axis=0)
    heights = ((one - other[0]) * normals).sum(axis=1)
    # Faces of one flat region are coplanar but for rounding.
    heights[shared | (np.abs(heights) < 1e-9 * np.linalg.norm(normals, axis=0) ** 1.5)] = 0
    pierced = np.zeros(len(normals.T), bool)
    for start, end in ((0, 1), (1, 2), (2, 0)):
        rows = np.flatnonzero(heights[start] * heights[end] < 0)
        share = heights[start, rows] / (heights[start, rows] - heights[end, rows])
        around = other[..., rows] - (one[start][:, rows] * (1 - share) + one[end][:, rows] * share)
        turns = (np.cross(around, around[[1, 2, 0]], axis=1) * normals[:, rows]).sum(axis=1)
        pierced[rows] |= (turns > 0).all(axis=0)
    return pierced
