import numpy as np
import torch

from recon.capture.capture import Capture
from recon.geometry.cameras import Cameras
from recon.stereo import photos


def test_the_pyramid_is_built_once_and_only_if_it_is_read(monkeypatch):
    cameras = Cameras(
        np.tile(np.diag([20.0, 20, 1]), (3, 1, 1)), np.tile(np.eye(3), (3, 1, 1)), 3 * np.eye(3), np.full((3, 2), 16)
    )
    capture = Capture(("a", "b", "c"), cameras, np.zeros((3, 16, 16, 3), np.uint8), None, np.eye(4))
    with monkeypatch.context() as patched:
        patched.delattr(photos, "_pyramid")
        prepared = photos.prepare_photos(capture, torch.device("cpu"))
    assert prepared.pyramid is prepared.pyramid
    assert prepared.pyramid.layout[:, 0, 1].tolist() == [16, 8]
