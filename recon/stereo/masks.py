"""Finding masks that leave out part of the object."""

import logging

import torch
from jaxtyping import Bool
from torch import Tensor

from recon.capture.capture import Capture
from recon.geometry.rig import Poses
from recon.stereo.depth import DepthMaps

log = logging.getLogger(__name__)

_POINTS = 20_000
_MISSED = 0.015  # the share of the surface's points that a mask may miss, beyond three times what is typical


def trusted_masks(capture: Capture, poses: Poses, depth: DepthMaps) -> Bool[Tensor, " views"]:
    """A right mask holds every point that stereo found, hidden ones too. One that does not would cut the object."""
    missed = torch.zeros(len(capture))
    if capture.masks is not None:
        cells = (depth.planes[..., 0] > 0).nonzero()
        points = depth.points(cells[:: 1 + len(cells) // _POINTS], poses).cpu()
        around = torch.cartesian_prod(*[torch.tensor([-1, 0, 1])] * 2) * depth.stride
        for view, projection in enumerate(poses.projections.cpu()):
            seen, size = points @ projection[:, :3].T + projection[:, 3], torch.from_numpy(capture.cameras.sizes[view])
            pixels = (seen[:, :2] / seen[:, 2:]).round().long()
            pixels = pixels[(seen[:, 2] > 0) & ((pixels >= 0) & (pixels < size)).all(1)]
            columns, rows = (pixels[:, None] + around).clamp(min=0).minimum(size - 1).unbind(2)
            covered = (torch.from_numpy(capture.masks[view])[rows, columns] > 127).any(1)
            missed[view] = (~covered).sum() / max(len(points), 1)
    trusted = missed <= 3 * missed.median() + _MISSED
    if not trusted.all():
        names = ", ".join(name for name, kept in zip(capture.names, trusted.tolist(), strict=True) if not kept)
        log.warning("Not training on %s: the other photos show the object where the mask has none.", names)
    return trusted.to(poses.centres.device)
