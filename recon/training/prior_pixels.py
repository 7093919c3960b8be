"""The depth and normal priors of a batch's pixels."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize

from recon.capture.listing import some_of
from recon.fields.grid_sdf import GridSdf
from recon.fields.volume import Volume
from recon.geometry.rig import Rig
from recon.model.model import Model
from recon.stereo.depth import estimate_depth
from recon.stereo.photos import GreyPhotos
from recon.stereo.prior_check import checked_priors
from recon.stereo.prior_depth import prior_depth
from recon.stereo.start import starting_surface

log = logging.getLogger(__name__)


class RayPriors(NamedTuple):
    """In the unit sphere's frame. A weight is zero where the photo has no such prior, or a faulty one."""

    depth: Float[Tensor, " rays"]  # along the ray, as `Rendering.depth` is
    depth_weights: Float[Tensor, " rays"]  # the inverse of its expected error
    normals: Float[Tensor, "rays 3"]  # outward unit vectors
    normal_weights: Float[Tensor, " rays"]  # from 0 to 1


class PriorPool:
    """The maps, fitted to the starting surface in its own poses. Training changes neither, so it can be continued."""

    def __init__(self, photos: GreyPhotos, model: Model) -> None:
        capture = replace(photos.capture, cameras=model.rig.at_start().corrected(photos.capture.cameras))
        assert capture.priors is not None
        checked = checked_priors(
            capture, _reference(photos, model) if model.settings.start == "sphere" else model.field.start
        )
        self.distances, self.weights, self.normals = (torch.from_numpy(part).to(model.device) for part in checked)
        to_cells = capture.priors.intrinsics @ np.linalg.inv(capture.cameras.intrinsics)
        self.to_cells = torch.tensor(to_cells[:, :2], dtype=torch.float32, device=model.device)
        self.corners = torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]], device=model.device)
        self.last = torch.tensor(self.distances.shape[:0:-1], device=model.device) - 1
        self.kinds = bool(checked.distance_weights.any()), bool(checked.normals.any())  # whether any of each counts
        # Shaping's coarse surfaces have no last word.
        for kind, given, kept in (
            ("depth", capture.priors.depths, checked.distance_weights),
            ("normal", capture.priors.normals, checked.normals),
        ):
            if given is not None and not isinstance(model.field, GridSdf):
                maps = zip(capture.names, given, kept, strict=True)
                if names := [name for name, own, left in maps if np.isfinite(own).any() and not left.any()]:
                    log.warning(
                        "The %s maps of %s do not fit the surface, and are not trained on.", kind, some_of(names)
                    )

    def at(self, views: Int[Tensor, " rays"], pixels: Float[Tensor, "rays 2"]) -> RayPriors:
        """Bilinear. A depth counts as little as the least of its four cells, so none is drawn across an edge."""
        to_cells = self.to_cells[views]
        places = ((to_cells[..., :2] * pixels[:, None]).sum(2) + to_cells[..., 2]).clamp(min=0)
        columns, rows = (places.long()[:, None] + self.corners).minimum(self.last).unbind(2)
        shares, cells = (1 - (places.frac()[:, None] - self.corners).abs()).prod(2), (views[:, None], rows, columns)
        normals = (self.normals[cells] * shares[..., None]).sum(1)
        depth = (self.distances[cells] * shares).sum(1)
        return RayPriors(depth, self.weights[cells].amin(1), normalize(normals), normals.norm(dim=1))


def _reference(photos: GreyPhotos, model: Model) -> Volume:
    """A sphere cannot give a prior its scale or tell a faulty one, so the usual start is found for that."""
    capture, device = photos.capture, photos.neighbours.device
    rig = Rig.of(capture.cameras).to(device)
    depth = estimate_depth(capture, photos, rig, False, torch.Generator(device).manual_seed(0))
    priors = prior_depth(capture, capture.cameras, depth)
    return starting_surface(capture, rig.given(), depth, model.settings.start_resolution**3, priors).surface
