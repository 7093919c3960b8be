"""What the training loop tells those who listen."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import trimesh

from recon.capture.capture import Capture
from recon.model.model import Model
from recon.model.pictures import Comparison

Curves = Mapping[int, Mapping[str, float]]  # by step, then by TensorBoard tag


@dataclass(frozen=True)
class Measured:
    """Every `train.report_freq` steps."""

    step: int
    done: float  # from 0 to 1
    values: Mapping[str, float]  # by TensorBoard tag


@dataclass(frozen=True)
class Validated:
    """Every `train.val_freq` steps, and at the end, always of the same view."""

    step: int
    comparison: Comparison
    model: Model


@dataclass(frozen=True)
class Meshed:
    """At the start (but for a baseline), every `train.val_mesh_freq` steps, and at the end."""

    step: int
    mesh: trimesh.Trimesh  # coarse, in the capture's world frame
    capture: Capture


Event = Measured | Validated | Meshed
Listener = Callable[[Event], object]
