"""How training runs: the conf's `train` section."""

import math
from dataclasses import dataclass
from typing import Literal

from recon.errors import InputError, require_ranges
from recon.extensions import is_code, own_name


@dataclass(frozen=True)
class TrainSettings:
    end_iter: int | None = None  # steps; null follows rays_per_pixel
    rays_per_pixel: float = 0.29  # how many rays are drawn for each pixel that shows the object
    most_steps: int = 1400  # the most that rays_per_pixel leads to
    shaping_steps: int = 700  # for each grid of [shaping](method.md#shaping); at most end_iter; under 100 for none
    batch_size: int = 4096  # rays a step
    gpu_batches: int = 4  # batches in a step on CUDA, where one would leave it idle; not for NeuS's networks or sampler
    whole_photos: bool = False  # draw them from all pixels, and not only from those near the object
    seed: int = 0  # of the weights, the stereo search and the rays
    learning_rate: float = 3e-3  # of the SDF decoder
    table_learning_rate: float = 3e-2  # of the planes or grids
    attention_learning_rate: float = 2e-2  # of attention's projections and biases
    colour_learning_rate: float | None = 5e-3  # of the colour networks and the exposures; null follows learning_rate
    paint_learning_rate: float = 0.007  # of the reflectance's paint and material
    light_learning_rate: float = 0.004  # of its shading and environment
    pose_learning_rate: float = 0.02  # in pixels
    learning_rate_alpha: float = 0.03  # the share of each rate that is left at the end
    adam_betas: tuple[float, float] = (0.6, 0.95)  # the decay of Adam's two moments
    warm_up: float = 0.03  # the share of training over which the rates rise
    settle: float = 0.0  # the share of training in which only the appearance learns
    refine_poses: bool = True  # correct the cameras, in stereo and in training
    exposure: bool = True  # learn a gain for each photo and channel
    attention_freq: int = 1  # steps between backward passes through attention
    blur: tuple[float, float] = (1.5, 0.3)  # NeuS's 1 / s at the start and the end, in pixel widths
    colour_loss: Literal["relative", "neus"] = "relative"  # robust, in units of the mean error; or NeuS's L1
    mask_loss: Literal["outline", "neus"] = (
        "outline"  # masks as evidence, doubted where they disagree; or as NeuS has them
    )
    color_weight: float = 1.0  # of the colour loss
    shading_weight: float = 1.0  # the share of its gradient that reaches the normals
    igr_weight: float = 0.02  # of the eikonal loss
    mask_weight: float = 0.1  # of the masks' cross-entropy
    patch_weight: float = 1.0  # of the multi-view patch loss
    smooth_weight: float = 0.0005  # of the difference between nearby normals
    curvature_weight: float = 0.0005  # of the change in that difference
    shaped_curvature: float = 28.0  # how many times as much that weighs on a shaped object
    smooth_knee: float = 0.1  # radians, beyond which the first grows only logarithmically
    curvature_knee: float = 0.02  # likewise for the second
    depth_weight: float = 0.002  # of the [depth priors](method.md#depth-and-normal-priors), where the case has any
    normal_weight: float = 0.01  # of its normal priors
    losses: tuple[tuple[str, float], ...] = ()  # [your own](extending.md), as [["FILE.py:NAME", weight], ...]
    probes_per_ray: float = 0.25  # at how many places on the surface smoothness and curvature are measured
    probe_pixels: float = 1.6  # and how many pixel widths apart
    patch_knee: float = 0.6  # 1 - correlation at which a patch's cost is half its most; so highlights pull little
    patch_views: int = 6  # photos that each patch is compared with
    hold_out: int = 0  # leave every Nth photo out of training, for evaluate; 0 for none
    hold_out_first: int = 0  # the first of them
    train_photos: tuple[int | str, ...] = ()  # train only on these [photos](experiments.md#training-and-test-photos)
    test_photos: tuple[int | str, ...] = ()  # leave these out of training, for evaluate
    val_photo: int | str | None = None  # the validation view; by default the first photo held out, or else the first
    save_freq: int = 500  # steps between checkpoints
    val_freq: int = 250  # between validation images
    val_mesh_freq: int = 250  # between preview meshes
    report_freq: int = 20  # between TensorBoard's points
    validate_resolution_level: int = 4  # validation images are this many times smaller than the photos
    warm_up_end: int = 5000  # the step by which the rates have risen, if that comes before warm_up
    anneal_end: int = 0  # sampler neus: the step by which NeuS's annealing of slopes ends
    use_white_bkgd: bool = False  # colour_loss neus: render over white

    def __post_init__(self) -> None:
        counts = "most_steps attention_freq save_freq val_freq val_mesh_freq report_freq validate_resolution_level"
        rates = "learning_rate table_learning_rate colour_learning_rate pose_learning_rate learning_rate_alpha warm_up"
        rates += " attention_learning_rate paint_learning_rate light_learning_rate settle shading_weight"
        weights = "curvature_weight color_weight igr_weight mask_weight patch_weight smooth_weight rays_per_pixel"
        weights += " depth_weight normal_weight"
        ranges: dict[str, tuple[float, float]] = dict.fromkeys(counts.split(), (1, 1e8))
        ranges |= dict.fromkeys(rates.split(), (0, 1.0))
        ranges |= dict.fromkeys(weights.split(), (0, 1e4))
        ranges |= dict.fromkeys(
            ("end_iter", "shaping_steps", "warm_up_end", "anneal_end", "hold_out", "hold_out_first"), (0, 1e8)
        )
        ranges |= {"probes_per_ray": (0.05, 16), "probe_pixels": (0.1, 100), "gpu_batches": (1, 64)}
        ranges |= dict.fromkeys(("smooth_knee", "curvature_knee", "patch_knee"), (1e-4, 10))
        ranges |= {"adam_betas": (0, 0.99999), "shaped_curvature": (0, 1e4)}
        require_ranges(
            self, "train", batch_size=(16, 2**20), seed=(0, 2**32), blur=(0.01, 100), patch_views=(1, 12), **ranges
        )
        if wrong := [name for name, weight in self.losses if not is_code(name) or not 0 <= weight < math.inf]:
            raise InputError(f"train.losses holds {wrong[0]}. Give FILE.py:NAME, and a weight of 0 or more.")
        names = [own_name(name) for name, _ in self.losses]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise InputError(f"train.losses holds two losses named {twice}. Give each a name of its own.")
        if self.hold_out == 1:
            raise InputError("train.hold_out is 1, which leaves no photo to train on. Give 0, or 2 or more.")

    @property
    def names_test_photos(self) -> bool:
        return bool(self.hold_out or self.test_photos)

    def held_out(self, views: int) -> range:
        return range(self.hold_out_first, views, self.hold_out) if self.hold_out else range(0)
