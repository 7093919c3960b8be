"""The prompt encoder and the mask decoder."""

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import gelu, linear

from recon.finding.sam.encoder import Levels
from recon.finding.sam.layers import Layer, Sequence, Tokens, attend

_HEADS, _LAYERS = 8, 2
_MASKS = [1, 2, 3]  # mask 0 is for when only one answer is wanted


class Decoder:
    def __init__(self, model: Layer, frequencies: Float[Tensor, "2 frequencies"], side: int) -> None:
        """For `side` squared coarse tokens. `frequencies` encode places, in float32: bfloat16 moves hints by pixels."""
        self._decoder, self._prompts, self._frequencies = model / "mask_decoder", model / "prompt_encoder", frequencies
        kinds = ("obj_score_token", "iou_token", "mask_tokens")
        self._outputs = torch.cat([self._decoder[f"{kind}.weight"] for kind in kinds])
        steps = (torch.arange(side) + 0.5) / side
        self._places = self._encoded(torch.cartesian_prod(steps, steps).flip(1))

    def __call__(
        self, levels: Levels, places: Float[Tensor, "questions hints 2"], kinds: Int[Tensor, "questions hints"]
    ) -> tuple[Float[Tensor, "questions 3 side side"], Float[Tensor, "questions 3"]]:
        """The logits of three masks, and the overlap that is expected of each. `places` run from 0 to 1."""
        decoder, count, side = self._decoder, len(places), len(levels.coarse)
        hints = self._encoded(places) + self._prompts["point_embed.weight"][kinds]
        first, last = (
            part.expand(count, -1, -1) for part in (self._outputs, self._prompts["not_a_point_embed.weight"])
        )
        answers, image = self._two_way(torch.cat([first, hints, last], 1), levels.coarse.view(1, side * side, -1))
        image = _doubled(decoder / "upscale_conv1", image.view(count, side, side, -1)) + levels.middle
        image = gelu((decoder / "upscale_layer_norm").norm(image, 1e-6))
        image = gelu(_doubled(decoder / "upscale_conv2", image) + levels.fine)
        readers = [_head(decoder / "output_hypernetworks_mlps" / mask, answers[:, 2 + mask]) for mask in _MASKS]
        logits = (torch.stack(readers, 1) @ image.flatten(1, -2).mT).view(count, -1, side, side, 2, 2, 2, 2)
        logits = logits.permute(0, 1, 2, 4, 6, 3, 5, 7).reshape(count, -1, 4 * side, 4 * side)
        return logits, _head(decoder / "iou_prediction_head", answers[:, 1]).sigmoid()[:, _MASKS]

    def _encoded(self, places: Float[Tensor, "*batch 2"]) -> Tokens:
        phases = 2 * torch.pi * (2 * places - 1) @ self._frequencies
        return torch.cat([phases.sin(), phases.cos()], -1).to(self._outputs.dtype)

    def _two_way(self, asked: Sequence, image: Sequence) -> tuple[Sequence, Sequence]:
        """The question's tokens and the image's attend to each other in turn."""
        transformer, tokens = self._decoder / "transformer", asked
        for index in range(_LAYERS):
            layer, placed = transformer / "layers" / index, image + self._places
            query = tokens + asked if index else tokens
            mixed = _attention(layer / "self_attn", query, query, tokens)
            tokens = (layer / "layer_norm1").norm(tokens + mixed if index else mixed)
            mixed = _attention(layer / "cross_attn_token_to_image", tokens + asked, placed, image)
            tokens = (layer / "layer_norm2").norm(tokens + mixed)
            mixed = (layer / "mlp.proj_out").linear((layer / "mlp.proj_in").linear(tokens).relu())
            tokens = (layer / "layer_norm3").norm(tokens + mixed)
            mixed = _attention(layer / "cross_attn_image_to_token", placed, tokens + asked, tokens)
            image = (layer / "layer_norm4").norm(image + mixed)
        mixed = _attention(transformer / "final_attn_token_to_image", tokens + asked, image + self._places, image)
        return (transformer / "layer_norm_final_attn").norm(tokens + mixed), image


def _attention(layer: Layer, queries: Sequence, keys: Sequence, values: Sequence) -> Sequence:
    queries, keys = (layer / "q_proj").linear(queries), (layer / "k_proj").linear(keys)
    return (layer / "o_proj").linear(attend(queries, keys, (layer / "v_proj").linear(values), _HEADS))


def _head(layer: Layer, tokens: Tokens) -> Tokens:
    return (layer / "proj_out").linear((layer / "layers.0").linear((layer / "proj_in").linear(tokens).relu()).relu())


def _doubled(layer: Layer, tokens: Tokens) -> Float[Tensor, "*batch 2 2 fewer"]:
    """A transposed convolution of size and stride 2."""
    weights = layer["weight"].permute(2, 3, 1, 0).flatten(0, 2)
    return linear(tokens, weights, layer["bias"].repeat(4)).unflatten(-1, (2, 2, -1))
