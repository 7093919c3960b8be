import shutil
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.formats import views_of
from recon.scenes.catalogue import SCENES
from recon.scenes.scene import Material
from recon.scenes.write import write_scene

# A teapot on a table at Z = 0, in millimetres.
SMALL = replace(SCENES["demo"], material=Material(grain_mm=3, gloss=0), views=14, size=(200, 150), resolution=64)
SMALL = replace(SMALL, elevations=(30, 36))


@pytest.fixture(scope="session")
def make_scene(tmp_path_factory):
    def make(**changes):
        write_scene(replace(SMALL, **changes), folder := tmp_path_factory.mktemp("scene") / "case")
        return folder

    return make


@pytest.fixture(scope="session")
def scene(make_scene):
    """No test may change it."""
    return make_scene()


@pytest.fixture(scope="session")
def views(scene):
    return views_of(scene)


@pytest.fixture(scope="session")
def vertices(scene):
    return np.load(scene / "truth.npz")["vertices"][::20].astype(float)


@pytest.fixture
def case(scene, tmp_path):
    """A copy of the scene."""
    return shutil.copytree(scene, tmp_path / "thé pot v1.2")


@pytest.fixture(scope="session")
def pixels_of(vertices):
    """Where a capture's cameras see the true surface."""

    def project(capture):
        inverse = np.linalg.inv(capture.to_world)
        return capture.cameras.project(vertices @ inverse[:3, :3].T + inverse[:3, 3])[0]

    return project
