from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

from recon.loading.load import load_capture
from recon.scenes.catalogue import SCENES
from recon.scenes.write import write_scene
from recon.stereo.photos import prepare_photos


@pytest.fixture(scope="package")
def block_folder(tmp_path_factory):
    """A carved block in 16 small photos."""
    scene = replace(SCENES["loose_sphere"], sphere=1.2, distance=3.6, views=16, size=(200, 150), resolution=64)
    write_scene(scene, folder := tmp_path_factory.mktemp("block") / "case")
    return folder


@pytest.fixture(scope="package")
def block(block_folder):
    return load_capture(block_folder)


@pytest.fixture(scope="package")
def photos(block):
    return prepare_photos(block, torch.device("cpu"))


@pytest.fixture(scope="package")
def error_of(block_folder, block):
    """A model's mean distance from the seen truth, in pixel widths."""
    truth = np.load(block_folder / "truth.npz")
    seen = truth["vertices"][truth["faces"][truth["seen"]]].mean(1)[::5]
    points = torch.tensor(trimesh.transform_points(seen, np.linalg.inv(block.to_world)), dtype=torch.float32)

    @torch.no_grad()
    def error(model):
        geometry = model.field(points)
        return float((geometry.sdf.abs() / geometry.gradient.norm(dim=1)).mean()) / block.cameras.footprint

    return error
