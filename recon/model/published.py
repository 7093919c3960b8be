"""The choices that make the method NeuS. A conf with `geometric_init = true` gets those that it leaves out."""

from typing import Any

MARK = "model.sdf_network.geometric_init"
NEUS_CHOICES: dict[str, Any] = {
    "dataset.find_object": False,
    "model.start": "sphere",
    "model.sdf_network.kind": "mlp",
    "model.rendering_network.kind": "mlp",
    "model.neus_renderer.sampler": "neus",
    "model.variance_network.learned": True,
    "train.whole_photos": True,
    "train.colour_loss": "neus",
    "train.mask_loss": "neus",
    "train.adam_betas": (0.9, 0.99),
    "train.patch_weight": 0.0,
    "train.smooth_weight": 0.0,
    "train.curvature_weight": 0.0,
    "train.depth_weight": 0.0,
    "train.normal_weight": 0.0,
    "train.colour_learning_rate": None,
    "train.refine_poses": False,
    "train.exposure": False,
}
