"""From scattered evidence on a grid to the signed distance of one closed solid."""

import math

import numpy as np
import torch
from jaxtyping import Float
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import avg_pool3d, interpolate, pad

from recon.mesh.clean import SHORTEST_PIECE, SMALLEST_PIECE


def fill_in(pull: Float[Tensor, "x y z"], weight: Float[Tensor, "x y z"], sweeps: int = 6) -> Float[Tensor, "x y z"]:
    """The f that minimises weight (f - pull / weight)^2 + |grad f|^2 and is 1 around the grid, from coarse to fine."""
    if min(pull.shape) > 8:
        # Cells twice as wide weigh four times as much against the gradient. Capping keeps thin sheets from swelling.
        capped = weight.clamp(max=1)
        coarse_pull, coarse_weight = (
            4 * avg_pool3d(part[None], 2, ceil_mode=True)[0]
            for part in (pull * capped / weight.clamp(min=1e-9), capped)
        )
        values = interpolate(
            fill_in(coarse_pull, coarse_weight, 2 * sweeps)[None, None], scale_factor=2, mode="trilinear"
        )[0, 0]
        values = values[: pull.shape[0], : pull.shape[1], : pull.shape[2]]
    else:
        values = torch.ones_like(pull)
    padded, share = pad(values, (1,) * 6, value=1), 1 / (weight + 7)
    inner = padded[1:-1, 1:-1, 1:-1]
    for _ in range(sweeps):
        total = pull + inner
        for side in (slice(None, -2), slice(2, None)):
            total.add_(padded[side, 1:-1, 1:-1]).add_(padded[1:-1, side, 1:-1]).add_(padded[1:-1, 1:-1, side])
        torch.mul(total, share, out=inner)
    return inner


def main_pieces(values: Float[np.ndarray, "x y z"], is_outlined: bool = False) -> Float[np.ndarray, "x y z"]:
    """`values` without small loose pieces and enclosed voids. Inside outlines a long piece is a wire, and stays."""
    pieces, count = ndimage.label(values < 0)
    if not count:
        return values
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    is_small = sizes < SMALLEST_PIECE * sizes.max()
    if is_outlined:
        lengths = [math.hypot(*(side.stop - side.start for side in box)) for box in ndimage.find_objects(pieces)]
        is_small[1:] &= np.array(lengths) < SHORTEST_PIECE * math.hypot(*values.shape)
    spaces, _ = ndimage.label(np.pad(is_small[pieces], 1, constant_values=True))
    outside = spaces[1:-1, 1:-1, 1:-1] == spaces[0, 0, 0]
    return np.where(outside == (values >= 0), values, np.where(outside, np.float32(1), np.float32(-1)))


def redistance(values: Float[np.ndarray, "x y z"]) -> Float[np.ndarray, "x y z"]:
    """The signed distance, in voxels, to the zero level of `values`."""
    inside = values < 0
    boundary = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
    nodes = np.nonzero(boundary)
    slopes = np.stack([np.gradient(values, axis=axis)[nodes] for axis in range(3)])
    steepness = np.maximum(np.linalg.norm(slopes, axis=0), 1e-6)
    feet = np.zeros((3, *values.shape), np.float32)
    feet[:, boundary] = nodes - np.clip(values[nodes] / steepness, -1, 1) * slopes / steepness
    nearest = ndimage.distance_transform_edt(~boundary, return_distances=False, return_indices=True)
    flat = np.ravel_multi_index(tuple(nearest), values.shape)
    places: tuple[np.ndarray, ...] = np.indices(values.shape, np.float32, sparse=True)
    distances = np.sqrt(sum(np.square(foot.take(flat) - place) for foot, place in zip(feet, places, strict=True)))
    return ndimage.gaussian_filter(np.where(inside, -distances, distances), 0.7, radius=2)


def tidied(distances: Float[Tensor, "x y z"]) -> Float[Tensor, "x y z"]:
    """Without loose bits and voids, and a true distance again away from the surface, which itself stays put."""
    exact = torch.from_numpy(redistance(main_pieces(distances.detach().cpu().numpy(), True))).to(distances)
    return distances.detach().lerp(exact, ((exact.abs() - 1.5) / 2).clamp(0, 1))


def opened(distances: Float[Tensor, "x y z"], radius: float) -> Float[Tensor, "x y z"]:
    """How far each node is outside the part of the solid that balls of this radius can fill, in voxels."""
    if not (cores := (distances < -radius).cpu().numpy()).any():
        return torch.full_like(distances, torch.inf)
    return torch.from_numpy(ndimage.distance_transform_edt(~cores) - radius).to(distances)
