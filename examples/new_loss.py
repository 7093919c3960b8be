"""Trains with a loss of one's own: Ref-NeRF's, against visible normals that face away from the camera.

python examples/new_loss.py CASE RUN_FOLDER [CONF]
"""

import sys

import torch

import recon


def orientation(rendering: recon.Rendering, batch: recon.Batch) -> torch.Tensor:
    """The mean of max(0, n . v)^2 over the rays v, as far as they are opaque (Verbin et al. 2022, equation 12)."""
    away = (rendering.normals * rendering.samples.rays.directions).sum(1)
    return (rendering.opacity.detach() * away.relu().square()).mean()


def show(event: recon.Event) -> None:
    if isinstance(event, recon.Measured):
        print(event.step, event.values["Loss/own_orientation_loss"])


if __name__ == "__main__":
    case, folder, conf = (*sys.argv[1:], "pet_peps")[:3]
    # On the command line: --set 'train.losses=[["examples/new_loss.py:orientation", 0.1]]'
    run = recon.reconstruct(case, folder, conf=conf, settings={"train.losses": [(orientation, 0.1)]}, listeners=[show])
    print(run.verdict)
