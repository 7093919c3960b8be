"""How a capture is loaded: the conf's `dataset` section."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CaptureSettings:
    render_cameras_name: str = "cameras_sphere.npz"  # the NeuS layout's camera file; cameras.npz is tried next
    use_masks: bool = True  # false ignores mask files and alpha channels
