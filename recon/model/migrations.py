"""Bringing what earlier releases stored up to today's form."""

import math
from typing import Any

import torch

from recon.fields.volume import sphere
from recon.kernels.simd import WIDTH
from recon.model.model import NETWORK_NODES
from recon.model.published import MARK, NEUS_CHOICES

_RENAMED = {"sampler.background.": "background.", "sampler.": "occupancy.", "field.variance": "variance"}


def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint. In format 1, `geometric_init` alone chose between two sets of networks and samplers."""
    weights, settings = {}, stored["settings"]
    for name, value in stored["weights"].items():
        old = next((old for old in _RENAMED if name.startswith(old)), "")
        weights[_RENAMED.get(old, "") + name.removeprefix(old)] = value
    del weights["trusted"]  # which masks were wrong; that is now found anew, pixel by pixel
    if settings["sdf_network"]["geometric_init"]:
        for key, choice in NEUS_CHOICES.items():
            section, *path, name = key.split(".")
            if section == "model":
                (settings[path[0]] if path else settings)[name] = choice
        for name, value in sphere(settings["sdf_network"]["bias"], NETWORK_NODES).state_dict().items():
            weights[f"field.start.{name}"], weights[f"occupancy.volume.{name}"] = value, value.clone()
        weights["occupancy.nodes"] = (weights["occupancy.volume.grid"].abs() < 1).flatten().nonzero()[:, 0]
        weights["field.sharpness"] = (10 * weights["variance"]).exp().clamp(max=1e6)
        _split_moments(stored["training"]["moments"], stored["weights"])
    return stored | {"format_version": 2, "weights": weights, "is_shaped": False, "is_hurried": False}


def _split_moments(moments: dict[str, torch.Tensor], weights: dict[str, torch.Tensor]) -> None:
    """One group held every network: first the field's, and then the colours' and the background's."""
    own = ("field.variance", "field.base.", "field.displacement.")
    rows = sum(math.ceil(value.numel() / WIDTH) for name, value in weights.items() if name.startswith(own))
    moments["decoder"], moments["colour"] = moments.pop("networks").tensor_split([rows], 1)


def recorded_choices(entries: dict[str, Any]) -> dict[str, Any]:
    """A run's recorded conf. Those of 0.1.0 lack `model.start`, and list losses that a baseline did not use."""
    return entries | NEUS_CHOICES if entries.get(MARK) is True and "model.start" not in entries else entries
