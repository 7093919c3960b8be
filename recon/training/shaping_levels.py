"""The grids on which a shape is found, and how each is trained.

The appearance gains its freedoms one level at a time. With one material everywhere, the lid that a visual hull puts on
a mug cannot pass for a mirror, and is carved away.
"""

from dataclasses import dataclass, replace
from typing import Any

from recon.training.settings import TrainSettings

_COMMON = {
    "batch_size": 2048,
    "adam_betas": (0.9, 0.99),
    "colour_learning_rate": 3e-3,
    "paint_learning_rate": 0.02,
    "light_learning_rate": 0.007,
    "learning_rate_alpha": 0.3,
    "igr_weight": 0.004,
    "mask_weight": 0.05,
    "patch_weight": 0,
    "smooth_weight": 0.001,
    "curvature_weight": 0.03,
    "probes_per_ray": 1,
    "shading_weight": 0.3,
    "refine_poses": False,
}
_FIRST = {"settle": 0.09, "light_learning_rate": 0.015, "smooth_weight": 0.01, "igr_weight": 0.01}
_LAST = {"table_learning_rate": 0.015, "learning_rate_alpha": 0.05, "shading_weight": 1, "mask_weight": 0.15}
_FINE_PAINT = (192,)


@dataclass(frozen=True)
class Level:
    resolution: int  # the grid has about the cube of this many nodes
    blur: tuple[float, float]  # 1 / s, in voxels
    changes: dict[str, Any]  # of the training settings
    frozen: tuple[str, ...] = ()  # parts of the appearance
    planes: tuple[int, ...] = ()  # of its fine paint
    carving: float = 0  # the weight of the push into the solid, where the colours are not explained
    most_seen: float = 1  # nothing is carved that more photos show, as a share of those of the best seen place
    walls: float = 0  # the weight of the angle between a wall's two faces
    thinning: float = 0  # the weight of the push on the inner one
    least_freedom: float = 0.2  # where stereo fixes the surface; enough to smooth its noise away
    length: float = 1  # times train.shaping_steps

    def training(self, run: TrainSettings, voxel_pixels: float) -> TrainSettings:
        own: dict[str, Any] = _COMMON | self.changes | {"probe_pixels": voxel_pixels}
        own |= {"depth_weight": run.depth_weight, "normal_weight": run.normal_weight}
        blur = self.blur[0] * voxel_pixels, self.blur[1] * voxel_pixels
        return replace(TrainSettings(seed=run.seed, exposure=run.exposure, blur=blur), **own)


_UNLIT = ("shading", "correction")
OPEN_LEVELS = (
    Level(48, (0.8, 0.4), _FIRST, ("material", *_UNLIT), carving=1e-3, walls=0.02, thinning=2e-3),
    Level(64, (0.4, 0.3), {"mask_weight": 0.04}, _UNLIT, carving=3e-4, walls=0.04, thinning=3e-3),
    Level(96, (0.3, 0.2), _LAST, planes=_FINE_PAINT, walls=0.04, thinning=7e-4),
)
# What stereo leaves of a textured object is the depths of its hollows, which few photos look into.
GAP_LEVELS = (
    Level(80, (0.5, 0.3), _FIRST, _UNLIT, _FINE_PAINT, carving=2e-3, most_seen=0.5, least_freedom=0, length=0.6),
)
