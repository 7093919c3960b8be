"""Bringing what earlier releases stored up to today's form."""

import math
import re
from typing import Any

import torch

from recon.fields.volume import sphere
from recon.kernels.simd import WIDTH
from recon.model.model import NETWORK_NODES
from recon.model.published import MARK, NEUS_CHOICES

_RENAMED = {"sampler.background.": "background.", "sampler.": "occupancy.", "field.variance": "variance"}
_CONSTANTS_OF_0_1_0 = {"train.patch_knee": 0.3, "train.adam_betas": [0.9, 0.99]}


def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint. In format 1, `geometric_init` alone chose between two sets of networks and samplers."""
    weights, settings = {}, stored["settings"]
    for name, value in stored["weights"].items():
        old = next((old for old in _RENAMED if name.startswith(old)), "")
        weights[_RENAMED.get(old, "") + name.removeprefix(old)] = value
    del weights["trusted"]  # which masks were wrong; that is now found anew, pixel by pixel
    weights["rig.start_corrections"] = torch.zeros_like(weights["rig.corrections"])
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
    return stored | {"format_version": 2, "weights": weights, "is_baked": _bake(weights, stored)}


def _rows(weights: torch.Tensor) -> int:
    """In the optimiser's state."""
    return math.ceil(weights.numel() / WIDTH)


def _bake(weights: dict[str, torch.Tensor], stored: dict[str, Any]) -> bool:
    """Whether there was attention. A band was its table plus attention's stored result, and becomes their sum."""
    bands = [name.removesuffix("table") for name in weights if re.fullmatch(r"field\.encoder\.bands\.\d+\.table", name)]
    if not any(f"{band}attended" in weights for band in bands):
        return False
    moments, is_shared = stored["training"]["moments"], stored["settings"]["encoder"]["bands_shared"]
    rest, kept = moments["tables"], list[torch.Tensor]()
    for band in bands:
        table = weights[f"{band}table"] = weights[f"{band}table"] + weights.pop(f"{band}attended", 0)
        own, rest = (kept[0], rest) if is_shared and kept else rest.tensor_split([_rows(table)], 1)
        kept.append(own)
        attention = [name for name in weights if name.startswith(f"{band}attention.")]
        rest = rest[:, sum(_rows(weights.pop(name)) for name in attention) :]
    moments["tables"] = torch.cat([*kept, rest], 1)
    return True


def _split_moments(moments: dict[str, torch.Tensor], weights: dict[str, torch.Tensor]) -> None:
    """One group held every network: first the field's, and then the colours' and the background's."""
    own = ("field.variance", "field.base.", "field.displacement.")
    rows = sum(_rows(value) for name, value in weights.items() if name.startswith(own))
    moments["decoder"], moments["colour"] = moments.pop("networks").tensor_split([rows], 1)


def recorded_choices(entries: dict[str, Any]) -> dict[str, Any]:
    """Returns a run's recorded conf in today's meaning. Those of 0.1.0 lack `model.start`.

    They list losses that a baseline did not use, and weigh a formula for smoothness that was a quarter as strong.
    """
    if "model.start" in entries or not entries:
        return entries
    if entries.get(MARK) is True:
        return entries | NEUS_CHOICES
    entries, weight = _CONSTANTS_OF_0_1_0 | entries, entries.get("train.smooth_weight")
    return entries | {"train.smooth_weight": weight / 4} if isinstance(weight, int | float) else entries
