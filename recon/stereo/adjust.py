"""Photometric bundle adjustment: moving cameras and planes together until patches match."""

import torch
from jaxtyping import Float
from torch import Tensor

from recon.geometry.rig import Rig
from recon.kernels.patches import Matching, Patches, Pyramid, correlate

_STEPS = 40
_RATE = 0.12  # pixels of the patches' level
_NOTICEABLE = 0.12  # likewise; the adjustment's own noise stays under this


@torch.enable_grad()
def adjust_poses(rig: Rig, pyramid: Pyramid, how: Matching, patches: Patches, planes: Float[Tensor, "n 3"]) -> bool:
    """Correct `rig` from patches of one level, and say whether it needed it. Cameras that fit are left as they are."""
    pixel, before, given = 2.0 ** int(patches.levels[0]), rig.motions().detach(), rig.corrections.detach().clone()
    # A unit moves a plane by about three pixel widths along its ray, which is about one pixel in a neighbour.
    units = planes[:, :1] ** 2 * rig.footprint * planes.new_tensor([3, 0.5 / pixel, 0.5 / pixel])
    moves = torch.zeros_like(planes, requires_grad=True)
    # Adam by hand: making one of torch's optimisers imports its compiler, which takes longer than this adjustment.
    states = [(value, torch.zeros_like(value), torch.zeros_like(value)) for value in (moves, rig.corrections)]
    for step in range(_STEPS):
        scores = correlate(pyramid, how, patches, planes + moves * units, rig().pairs(how.neighbours))
        gradients = torch.autograd.grad(scores.clamp(min=0).square().sum(), [moves, rig.corrections])
        for (value, mean, square), gradient in zip(states, gradients, strict=True):
            mean.lerp_(gradient, 0.3)
            square.lerp_(gradient.square(), max(0.1, 1 / (step + 1)))
            value.data.addcdiv_(mean, square.sqrt() + 1e-9, value=_RATE * pixel * (1 - step / _STEPS))
    with torch.no_grad():
        heading = torch.nn.functional.normalize(rig.centres)
        sideways = torch.linalg.cross((rig.motions() - before)[:, 3:], heading).norm(dim=1)
        needed = bool(sideways.median() > _NOTICEABLE * pixel)
        if not needed:
            rig.corrections.copy_(given)
    return needed
