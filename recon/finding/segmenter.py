"""Segment Anything 2.1: from a picture and a few hints to the outlines that they may mean."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Float, Int, UInt8
from safetensors import SafetensorError
from safetensors.torch import load_file

from recon.errors import InputError
from recon.finding.sam.decoder import Decoder
from recon.finding.sam.encoder import Encoder, Levels
from recon.finding.sam.layers import Layer

SIDE = 512  # of the model's input: half of what it was trained on, at a fifth of the cost
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
OFF, ON, FIRST_CORNER, LAST_CORNER = range(4)  # what a hint says about its pixel; the corners are those of a box
_TRIAL_SIDE, _TOKEN_SIDE = 32, 16  # pixels
_QUESTIONS_AT_ONCE = 5  # more would not fit in the processor's cache


@dataclass(frozen=True)
class Embedding:
    levels: Levels
    size: tuple[int, int]  # of the picture


class Segmenter:
    def __init__(self, folder: Path, dtype: torch.dtype | None = None) -> None:
        # Without the processor's own instructions, bfloat16 is slower than float32.
        self._dtype = dtype or (torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32)
        try:
            config = json.loads((folder / "config.json").read_bytes())["vision_config"]["backbone_config"]
            stored = load_file(folder / "model.safetensors")
            model = Layer({name: weights.to(self._dtype) for name, weights in stored.items()})
            frequencies = stored["shared_image_embedding.positional_embedding"].float().clone()
            # A trial on a tiny picture finds any weights that are missing or of another shape.
            levels = Encoder(model, config, _TRIAL_SIDE)(torch.zeros(_TRIAL_SIDE, _TRIAL_SIDE, 3, dtype=self._dtype))
            Decoder(model, frequencies, len(levels.coarse))(levels, torch.zeros(1, 1, 2), torch.tensor([[ON]]))
        except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"{folder} holds no usable SAM 2 model ({cause}). "
                "Copy it again, or pass --set dataset.use_segmenter=false."
            ) from error
        self._encode, self._decode = Encoder(model, config, SIDE), Decoder(model, frequencies, SIDE // _TOKEN_SIDE)

    @torch.inference_mode()
    def embed(self, picture: UInt8[np.ndarray, "height width 3"]) -> Embedding:
        kind = cv2.INTER_AREA if min(picture.shape[:2]) > SIDE else cv2.INTER_CUBIC
        square = (cv2.resize(picture, (SIDE, SIDE), interpolation=kind) / np.float32(255) - _MEAN) / _DEVIATION
        return Embedding(self._encode(torch.from_numpy(square).to(self._dtype)), picture.shape[1::-1])

    @torch.inference_mode()
    def ask(
        self,
        embedding: Embedding,
        pixels: Float[np.ndarray, "questions hints 2"],
        kinds: Int[np.ndarray, "questions hints"],
    ) -> tuple[Float[np.ndarray, "answers side side"], Float[np.ndarray, " answers"]]:
        """Three answers to each question, as logits over the whole picture, and the overlap that each expects."""
        places = torch.tensor((pixels + 0.5) / embedding.size, dtype=torch.float32)
        batches = zip(places.split(_QUESTIONS_AT_ONCE), torch.tensor(kinds).split(_QUESTIONS_AT_ONCE), strict=True)
        logits, scores = zip(*(self._decode(embedding.levels, *batch) for batch in batches), strict=True)
        return torch.cat(logits).flatten(0, 1).float().numpy(), torch.cat(scores).flatten().float().numpy()
