"""Small analytic objects, cameras around them, and the checks that every print must pass."""

import numpy as np
import pytest

from benchmarks.check_export import read_stl, solid_faults
from recon.capture.capture import Capture
from recon.geometry.cameras import Cameras
from recon.mesh.extract import extract_surface


def _capture(azimuths=range(0, 360, 30), elevations=(10, 50), **known):
    """Cameras three radii from a bounding sphere of 50 mm, with black photos."""
    azimuth, elevation = np.radians(np.meshgrid(azimuths, elevations)).reshape(2, -1)
    back = np.stack([np.sin(azimuth) * np.cos(elevation), -np.cos(azimuth) * np.cos(elevation), np.sin(elevation)], 1)
    right = np.stack([np.cos(azimuth), np.sin(azimuth), 0 * azimuth], axis=1)
    count = len(back)
    intrinsics = np.tile([[330, 0, 127.5], [0, 330, 127.5], [0, 0, 1]], (count, 1, 1))
    rotations = np.stack([right, np.cross(right, back), -back], axis=1)
    cameras = Cameras(intrinsics, rotations, 3 * back, np.full((count, 2), 256))
    known = {"to_world": np.diag([50.0, 50, 50, 1]), "up": np.array([0.0, 0, 1]), "millimetres_per_unit": 1.0} | known
    return Capture(tuple(map(str, range(count))), cameras, np.zeros((count, 256, 256, 3), np.uint8), None, **known)


def _mesh_of(distance, resolution=100):
    """In millimetres, red above Z = 0 and blue below."""
    mesh = extract_surface(distance, [-50] * 3, [50] * 3, resolution)
    mesh.visual.vertex_colors = np.where(mesh.vertices[:, 2:] > 0, [200, 0, 0], [0, 0, 200]).astype(np.uint8)
    return mesh


def _read_print(path):
    """The STL, after asserting that it is one sound solid on the bed."""
    assert solid_faults(path) == []
    return read_stl(path)


@pytest.fixture(scope="session")
def make_capture():
    return _capture


@pytest.fixture(scope="session")
def mesh_of():
    return _mesh_of


@pytest.fixture(scope="session")
def read_print():
    return _read_print


@pytest.fixture(scope="session")
def dome():
    """A ball of 30 mm radius about the origin, cut off at Z = -20."""
    return _mesh_of(lambda points: np.maximum(np.linalg.norm(points, axis=1) - 30, -20 - points[:, 2]))
