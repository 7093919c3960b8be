"""The image encoder: Hiera, and a feature pyramid."""

from itertools import accumulate
from typing import Any, NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import conv2d, gelu, interpolate

from recon.finding.sam.layers import Layer, attend

Grid = Float[Tensor, "side side channels"]
_EPSILON = 1e-6


class Levels(NamedTuple):
    """A picture's features. The finer ones are grouped by the coarse token that they lie in."""

    coarse: Grid
    middle: Float[Tensor, "side side 2 2 channels"]
    fine: Float[Tensor, "side side 2 2 2 2 channels"]


class Encoder:
    def __init__(self, model: Layer, config: dict[str, Any], side: int) -> None:
        """For pictures of `side` squared. `config` is the backbone's."""
        self._model, self._backbone, self._config = model, model / "vision_encoder.backbone", config
        whole, window = self._backbone["pos_embed"], self._backbone["pos_embed_window"]
        tiles = side // 4 // window.shape[-1]
        places = interpolate(whole, (side // 4,) * 2, mode="bicubic") + window.tile(tiles, tiles)
        self._places = places[0].permute(1, 2, 0).contiguous()

    def __call__(self, picture: Float[Tensor, "side side 3"]) -> Levels:
        model, neck = self._model, self._model / "vision_encoder.neck.convs"
        fine, middle, coarse, top = ((neck / (3 - at)).linear(stage) for at, stage in enumerate(self._stages(picture)))
        no_memory_or_mask = model["no_memory_embedding"] + model["prompt_encoder.no_mask_embed.weight"]
        coarse = coarse + top.repeat_interleave(2, 0).repeat_interleave(2, 1) + no_memory_or_mask
        fine, middle = (model / "mask_decoder.conv_s0").linear(fine), (model / "mask_decoder.conv_s1").linear(middle)
        return Levels(coarse, _windows(middle, 2), _windows(_windows(fine, 2), 2))

    def _stages(self, picture: Float[Tensor, "side side 3"]) -> list[Grid]:
        config, patches, stages = self._config, self._backbone / "patch_embed.projection", []
        grid = conv2d(picture[None].permute(0, 3, 1, 2), patches["weight"], patches["bias"], 4, 3)
        grid = self._places + grid[0].permute(1, 2, 0)
        starts = [0, *accumulate(config["blocks_per_stage"])]
        for stage, heads in enumerate(config["num_attention_heads_per_stage"]):
            for block in range(starts[stage], starts[stage + 1]):
                halves = stage > 0 and block == starts[stage]
                is_global = block in config["global_attention_blocks"]
                window = len(grid) if is_global else config["window_size_per_stage"][stage - halves]
                grid = _block(self._backbone / "blocks" / block, grid, window, heads, halves)
            stages.append(grid)
        return stages


def _block(block: Layer, grid: Grid, window: int, heads: int, halves: bool) -> Grid:
    """Attention within windows. Pooling its queries halves the grid."""
    normed, side = (block / "layer_norm1").norm(grid, _EPSILON), len(grid)
    parts = (block / "attn.qkv").linear(normed)
    if padding := -side % window:
        padded = block["attn.qkv.bias"].repeat(side + padding, side + padding, 1)  # what zeros are projected to
        padded[:side, :side] = parts
        parts = padded
    queries, keys, values = _windows(parts, window).flatten(0, 1).chunk(3, -1)
    if halves:
        grid, queries = _pooled((block / "proj").linear(normed)), _pooled(queries)
    count, window = len(parts) // window, queries.shape[1]
    mixed = attend(queries.flatten(1, 2), keys.flatten(1, 2), values.flatten(1, 2), heads)
    mixed = mixed.reshape(count, count, window, window, -1).transpose(1, 2).reshape(count * window, count * window, -1)
    grid = grid + (block / "attn.proj").linear(mixed[: len(grid), : len(grid)].contiguous())
    hidden = (block / "mlp.proj_in").linear((block / "layer_norm2").norm(grid, _EPSILON))
    return grid + (block / "mlp.proj_out").linear(gelu(hidden))


def _windows(grid: Float[Tensor, "side side ..."], size: int) -> Float[Tensor, "count count size size ..."]:
    return grid.unflatten(1, (-1, size)).unflatten(0, (-1, size)).transpose(1, 2).contiguous()


def _pooled(grid: Float[Tensor, "*batch side side channels"]) -> Float[Tensor, "*batch half half channels"]:
    rows = torch.maximum(grid[..., ::2, :, :], grid[..., 1::2, :, :])
    return torch.maximum(rows[..., ::2, :], rows[..., 1::2, :])
