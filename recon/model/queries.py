"""The field's gradient in the capture's world frame."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from recon.encoding.encoder import attending_once
from recon.kernels.gpu.memory import in_chunks
from recon.model.model import Model

_CHUNK = 8192


@torch.no_grad()
def world_gradient(model: Model, points: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
    """The gradient of `Model.world_distance`."""
    to_world, start = model.frame.to_world, model.field.start

    def gradient(inside: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        beyond = start.beyond(inside)
        return torch.where(beyond == 0, model.field(inside).gradient, normalize(beyond))

    if not len(points):
        return np.zeros((0, 3))
    with attending_once(model):
        found = in_chunks(gradient, model.from_world(points), _CHUNK)
    return found.cpu().numpy() @ to_world[:3, :3].T / np.linalg.norm(to_world[:3, 0])
