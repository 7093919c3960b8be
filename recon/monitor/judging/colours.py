"""The model's colours against the photos', at spots."""

import numpy as np
import torch
from jaxtyping import Bool, Float

from recon.capture.capture import Capture
from recon.geometry.rig import Rig
from recon.kernels.gpu.memory import in_chunks
from recon.model.model import Model
from recon.monitor.judging.sights import SPOTS, Spots

_SLOW_RAYS, _CHUNK = 200, 256
_BLOTCH = 3  # times the median error
_CLIPPED = 250  # grey levels; an overexposed place has neither texture nor its own colour
_NOISE = 1.0  # grey levels
_LEAST_CONTRAST = 15.0  # grey levels; on an object of one colour, noise would pass for a misfit


def colour_rays(model: Model) -> int:
    """The most that are rendered."""
    return SPOTS if model.settings.is_light else _SLOW_RAYS


@torch.no_grad()
def _rendered(model: Model, capture: Capture, spots: Spots) -> Float[np.ndarray, "n 3"]:
    poses = Rig.of(capture.cameras).to(model.device).given()

    def shade(rows: torch.Tensor) -> torch.Tensor:
        shown = model.render(poses.rays(rows[:, 0].long(), rows[:, 1:]))
        return shown.colour / shown.weights.sum(1, keepdim=True).clamp(min=0.5)

    rows = torch.from_numpy(np.column_stack([spots.views, spots.pixels])).to(model.device, torch.float32)
    return 255 * in_chunks(shade, rows, _CHUNK).cpu().numpy()


def colour_fit(model: Model, capture: Capture, spots: Spots, confirmed: Bool[np.ndarray, " n"]) -> tuple[float, float]:
    """The median error as a share of the photos' contrast, and the share of the spots that lie in blotches.

    A blotch is a region without confirmed depths whose colours fit far worse than the rest, such as a lid on a hollow.
    """
    kept = np.arange(0, len(confirmed), -(-len(confirmed) // colour_rays(model)))
    spots, confirmed = spots.select(kept), confirmed[kept]
    shown, seen = _rendered(model, capture, spots), capture.images[spots.views, *spots.pixels.T[::-1]].astype(float)
    for view in np.unique(spots.views):
        own = spots.views == view
        shown[own] *= np.median((seen[own] + 1) / (shown[own] + 1), axis=0)  # the photo's exposure
    errors, around = np.abs(shown - seen).mean(1), spots.surroundings()
    contrast = max(np.median(np.abs(seen - np.median(seen, axis=0)).mean(1)), _LEAST_CONTRAST)
    is_off = np.median((errors * (seen.max(1) < _CLIPPED))[around], axis=1) > _BLOTCH * max(np.median(errors), _NOISE)
    return float(np.median(errors) / contrast), float(np.mean(is_off & (confirmed[around].mean(1) < 0.5)))
