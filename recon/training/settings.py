"""How training runs: the conf's `train` section."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainSettings:
    end_iter: int = 400
    batch_size: int = 4096
    learning_rate: float = 1e-3
    table_learning_rate: float = 3e-2
    colour_learning_rate: float = 5e-3
    learning_rate_alpha: float = 0.03
    warm_up: float = 0.03
    attention_freq: int = 16
    blur: tuple[float, ...] = (1.5, 0.3)
    color_weight: float = 1.0
    igr_weight: float = 0.1
    mask_weight: float = 0.03
    patch_weight: float = 1.0
    smooth_weight: float = 0.02
    smooth_radius: float = 3.0
    smooth_knee: float = 0.1
    smooth_share: float = 0.25
    patch_pixels: int = 24
    patch_views: int = 5
    patch_noise: float = 0.05
    patch_knee: float = 0.3
    coarse_end: float = 0.4
    coarse_share: float = 0.0
    slope_gain: float = 1.0
    outline: bool = True
    pose_learning_rate: float = 0.0
    pool: int = 10
    least_facing: float = 0.2
