"""Real units from one measure of the object, which only its finished mesh can be held against."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from recon.capture.capture import Capture
from recon.capture.settings import CaptureSettings


def with_measured_scale(
    capture: Capture, world_vertices: Float[np.ndarray, "n 3"], settings: CaptureSettings
) -> Capture:
    """The capture with the units in which the mesh is `object_height_mm` tall; unchanged if that is not set."""
    if settings.object_height_mm is None or capture.up is None:
        return capture
    up = capture.to_world[:3, :3] @ capture.up
    height = np.ptp(world_vertices @ up) / np.linalg.norm(up)
    return replace(capture, millimetres_per_unit=float(settings.object_height_mm / height))
