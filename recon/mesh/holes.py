"""Spanning each hole of a mesh with a membrane."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import coo_array

from recon.mesh.march import Faces
from recon.mesh.triangles import Shell

_CORNERS_A_RING, _MOST_RINGS = 8, 24


def close_holes(shell: Shell) -> Shell:
    """Its own vertices and faces come first. A membrane may cross other faces: it only gives the mesh an inside."""
    by_length = defaultdict(list)
    for rim in _rims(shell):
        by_length[len(rim)].append(rim)
    vertices, faces = [shell.vertices], [shell.faces]
    for rims in map(np.array, by_length.values()):
        rings = _rings(shell.vertices[rims])
        first, inner = sum(map(len, vertices)), rings[..., 0].size
        vertices += [rings.reshape(-1, 3), shell.vertices[rims].mean(axis=1)]
        numbers = first + np.arange(inner).reshape(rings.shape[:3])
        faces.append(_between(np.r_[rims[None], numbers], first + inner + np.arange(len(rims))))
    return Shell(np.concatenate(vertices), np.concatenate(faces))


def _rims(shell: Shell) -> Iterator[list[int]]:
    """The vertices round each hole, in the order in which the faces beside it run."""
    starts, ends = shell.faces.ravel(), np.roll(shell.faces, -1, axis=1).ravel()
    runs = coo_array((np.ones(len(starts), np.int32), (starts, ends)), shape=(len(shell.vertices),) * 2).tocsr()
    unmatched = (runs - runs.T).tocoo()
    starts, ends = (numbers.repeat(np.maximum(unmatched.data, 0)) for numbers in unmatched.coords)
    # As many of these edges end at a vertex as start there, so sorting pairs them off.
    pairs = zip(np.argsort(ends).tolist(), np.argsort(starts).tolist(), strict=True)
    following, corners = dict(pairs), starts.tolist()
    while following:
        first, edge = following.popitem()
        rim = [corners[first]]
        while edge != first:
            rim.append(corners[edge])
            edge = following.pop(edge)
        yield rim


def _rings(rims: Float[np.ndarray, "holes corners 3"]) -> Float[np.ndarray, "rings holes corners 3"]:
    """Circles of the harmonic map from a disc that has the rim as its edge, from the outermost inward."""
    corners = rims.shape[1]
    radii = np.linspace(1, 0, min(corners // _CORNERS_A_RING, _MOST_RINGS) + 2)[1:-1]
    fading = radii[:, None, None, None] ** np.arange(corners // 2 + 1)[:, None]
    return np.fft.irfft(np.fft.rfft(rims, axis=1) * fading, corners, axis=2)


def _between(rings: Int[np.ndarray, "rings holes corners"], middles: Int[np.ndarray, " holes"]) -> Faces:
    """The faces from each ring to the next, and from the last to the middle."""
    ahead = np.roll(rings, -1, axis=2)
    strips = (ahead[:-1], rings[:-1], rings[1:]), (ahead[:-1], rings[1:], ahead[1:])
    fan = ahead[-1], rings[-1], np.broadcast_to(middles[:, None], rings.shape[1:])
    return np.concatenate([np.stack(corners, axis=-1).reshape(-1, 3) for corners in (*strips, fan)])
