"""What the packaged confs gave in 0.1.0, where they give something else now."""

from collections.abc import Mapping
from typing import Any

from recon.config.confs import PACKAGED, read_conf

_SIZES = "model.encoder.resolutions"
_FORMER: dict[str, dict[str, Any]] = {
    "fast": {
        _SIZES: [24, 48, 112],
        "train.rays_per_pixel": 0.2,
        "train.most_steps": 400,
        "train.table_learning_rate": 0.03,
        "train.learning_rate_alpha": 0.03,
        "train.probes_per_ray": 0.25,
    },
    "quality": {
        _SIZES: [32, 64, 128, 256, 384],
        "model.encoder.log2_hashmap_size": 19,
        "train.rays_per_pixel": 2.4,
        "train.most_steps": 5000,
        "train.table_learning_rate": 0.03,
        "train.probes_per_ray": 0.25,
        "train.patch_views": 6,
        "train.curvature_weight": 0.0005,
        "train.shaped_curvature": 28.0,
    },
}


def as_when_begun(conf: Mapping[str, Any], recorded: Mapping[str, Any]) -> dict[str, Any]:
    """If a packaged conf of 0.1.0 began the run, what `conf` takes from today's gives way to that one's values."""
    for name, former in _FORMER.items():
        if recorded.get(_SIZES) == former[_SIZES]:
            today = read_conf(PACKAGED / f"{name}.conf")
            if conf.get(_SIZES) == today[_SIZES]:
                return {**conf, **{key: value for key, value in former.items() if conf.get(key) == today[key]}}
    return dict(conf)
