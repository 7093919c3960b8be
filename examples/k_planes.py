"""Trains with an encoder of one's own: K-Planes (Fridovich-Keil et al. 2023), which multiplies three planes' features.

python examples/k_planes.py CASE RUN_FOLDER [CONF]
"""

import sys

import torch
from torch import nn
from torch.nn.functional import grid_sample

import recon


class KPlanes(nn.Module):
    def __init__(self, resolutions: tuple[int, ...] = (32, 128), features: int = 8) -> None:
        super().__init__()
        self.scales = nn.ParameterList(1 + 0.01 * torch.randn(3, features, side, side) for side in resolutions)

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        """From points [n, 3] in [-1, 1] to features [n, scales * features]."""
        places = torch.stack([points[:, :2], points[:, 1:], points[:, ::2]])[:, None]
        features = []
        for planes in self.scales:
            xy, yz, xz = grid_sample(planes, places, padding_mode="border", align_corners=True)[:, :, 0]
            features.append((xy * yz * xz).T - 1)
        return torch.cat(features, 1)


if __name__ == "__main__":
    case, folder, conf = (*sys.argv[1:], "pet_peps")[:3]
    # On the command line: --set model.encoder.kind=examples/k_planes.py:KPlanes
    run = recon.reconstruct(case, folder, conf=conf, settings={"model.encoder.kind": KPlanes})
    print(run.verdict)
