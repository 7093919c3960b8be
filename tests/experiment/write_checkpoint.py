"""Writes the tiny checkpoint of today's format that test_checkpoints.py must always be able to load.

    python -m tests.experiment.write_checkpoint

Run it after raising FORMAT_VERSION. The files of released formats are never written again.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import recon
from benchmarks.tiny import CONF, write_case
from recon.experiment.folder import Folder
from recon.model.checkpoint import FORMAT_VERSION

SMALLEST = {
    "model.start_resolution": 24,
    "model.encoder.resolutions": [8, 8, 8, 8],
    "model.rendering_network.resolutions": [4],
    "model.sdf_network.d_hidden": 8,
    "model.rendering_network.d_hidden": 8,
    "model.rendering_network.kind": "reflectance",
    "model.rendering_network.paint_grids": [4],
    "model.rendering_network.shading_grids": [2],
    "model.rendering_network.environment_grids": [4],
    "train.end_iter": 20,
}

if __name__ == "__main__":
    target = Path(__file__).with_name("checkpoints") / f"format_{FORMAT_VERSION}.pth"
    with TemporaryDirectory() as scratch:
        case, root = write_case(Path(scratch) / "case"), Path(scratch) / "run"
        run = recon.reconstruct(case, root, conf=CONF, settings=SMALLEST, device="cpu")
        shutil.copyfile(Folder(root).checkpoints()[0], target)
        np.savetxt(target.with_suffix(".txt"), run.mesh().vertices[::200], "%.4f", header="points on its surface")
