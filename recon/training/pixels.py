"""Drawing training pixels from the parts of the photos that the object covers."""

from typing import NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

from recon.capture.capture import Capture
from recon.fields.volume import Volume
from recon.geometry.rig import Poses

_BACKDROP_CELLS = 8  # how far the backdrop is guessed behind the object's outline


class Batch(NamedTuple):
    views: Int[Tensor, " rays"]
    pixels: Float[Tensor, "rays 2"]
    colours: Float[Tensor, "rays 3"]
    masks: Float[Tensor, " rays"] | None
    behind: Float[Tensor, "rays 3"] | None  # without masks, a guess at the colour behind the object


def _spread_inward(
    colours: Float[Tensor, "views rows columns 3"], known: Float[Tensor, "views rows columns"]
) -> Float[Tensor, "views rows columns 3"]:
    """Each cell's mean of the nearest known colours."""
    sums = torch.cat([colours * known[..., None], known[..., None]], 3).permute(0, 3, 1, 2)
    for _ in range(_BACKDROP_CELLS):
        sums = sums + 0.1 * avg_pool2d(sums, 3, stride=1, padding=1)
    return (sums[:, :3] / sums[:, 3:].clamp(min=1e-30)).permute(0, 2, 3, 1).contiguous()


class PixelPool:
    """Square cells of pixels that the starting surface or the mask covers, and a ring of cells around them."""

    def __init__(
        self,
        capture: Capture,
        poses: Poses,
        cell: int,
        start: Volume | None = None,
        views: Bool[Tensor, " views"] | None = None,
    ) -> None:
        """Without `start`, every cell; without `views`, of every photo."""
        device = poses.centres.device
        self.cell, self.sizes = cell, torch.from_numpy(capture.cameras.sizes).to(device)
        self.images = torch.from_numpy(capture.images).to(device)
        self.masks = None if capture.masks is None else torch.from_numpy(capture.masks).to(device)
        middles = (slice(None), slice(cell // 2, None, cell), slice(cell // 2, None, cell))
        covered = torch.ones(self.images[middles].shape[:3], dtype=torch.bool, device=device)
        if start is not None:
            cells = covered.nonzero()
            hit, _, _, lowest = start.trace(*poses.rays(cells[:, 0], (cells[:, 1:].flip(1) + 0.5) * cell), 0)
            covered = (hit.isfinite() | (lowest < start.voxel)).view(covered.shape)
        if self.masks is not None:
            covered |= self.masks[middles] > 127
        if views is not None:
            covered &= views[:, None, None]
        self.covered_pixels = int(covered.sum()) * cell**2
        ringed = max_pool2d(covered.float(), 3, stride=1, padding=1)
        self.backdrop = _spread_inward(self.images[middles] / 255, 1 - ringed) if self.masks is None else None
        cells = ringed.nonzero()
        self.cells = cells[(cells[:, 1:].flip(1) * cell < self.sizes[cells[:, 0]]).all(1)]

    def draw(self, count: int, generator: torch.Generator) -> Batch:
        draws = torch.rand(count, 3, generator=generator, device=generator.device)
        # One from each equal share of the cells: even cover, and neighbouring rays read neighbouring memory.
        order = (torch.arange(count, device=draws.device) + draws[:, 0]) * (len(self.cells) / count)
        cells = self.cells[order.long().clamp(max=len(self.cells) - 1)]
        views = cells[:, 0].contiguous()
        pixels = (cells[:, 1:].flip(1) * self.cell + (draws[:, 1:] * self.cell).long()).minimum(self.sizes[views] - 1)
        masks = None if self.masks is None else self.masks[views, pixels[:, 1], pixels[:, 0]] / 255
        behind = None if self.backdrop is None else self.backdrop[tuple(cells.T)]
        return Batch(views, pixels.float(), self.images[views, pixels[:, 1], pixels[:, 0]] / 255, masks, behind)
