"""The few scores by which runs are compared."""

from collections.abc import Mapping
from typing import Any

_OF_MESHES = ("chamfer", "accuracy", "completeness", "f_score")
_OF_PHOTOS = ("psnr", "ssim")


def main_scores(evaluation: Mapping[str, Any]) -> dict[str, float]:
    """Picks them from the content of an evaluation.json."""
    photos = evaluation.get("held_out", {})
    scores = {name: evaluation[name] for name in _OF_MESHES if name in evaluation}
    return scores | {f"held_out_{name}": photos[name] for name in _OF_PHOTOS if name in photos}
