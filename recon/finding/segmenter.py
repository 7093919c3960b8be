"""Segment Anything 2.1: from a picture and a few hints to the outlines that they may mean."""

import logging
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Float, Int, UInt8
from torch import Tensor

from recon.errors import InputError

log = logging.getLogger(__name__)
SIDE = 512  # of the model's input: half of what it was trained on, at a fifth of the cost
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
OFF, ON, FIRST_CORNER, LAST_CORNER = range(4)  # what a hint says about its pixel; the corners are those of a box


@dataclass(frozen=True)
class Embedding:
    levels: list[Tensor]
    size: tuple[int, int]  # of the picture


class Segmenter:
    def __init__(self, folder: Path) -> None:
        from safetensors import SafetensorError
        from transformers import Sam2Config, Sam2Model
        from transformers.utils import logging as chatter

        chatter.set_verbosity_error()
        chatter.disable_progress_bar()
        # Without the processor's own instructions, bfloat16 is slower than float32.
        self._dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
        try:
            config = Sam2Config.from_pretrained(folder, local_files_only=True)
            config.prompt_encoder_config.image_size = SIDE
            config.vision_config.backbone_config.image_size = [SIDE, SIDE]
            config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
            self._model, report = Sam2Model.from_pretrained(
                folder,
                config=config,
                dtype=self._dtype,
                use_safetensors=True,
                local_files_only=True,
                output_loading_info=True,
            )
            if report["missing_keys"]:
                raise ValueError("its weights are another model's")
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise InputError(
                f"{folder} holds no usable SAM 2 model ({error}). "
                "Copy it again, or pass --set dataset.use_segmenter=false."
            ) from error
        # In bfloat16, hints would move by pixels.
        self._model.prompt_encoder.float()

    @torch.inference_mode()
    def embed(self, picture: UInt8[np.ndarray, "height width 3"]) -> Embedding:
        kind = cv2.INTER_AREA if min(picture.shape[:2]) > SIDE else cv2.INTER_CUBIC
        square = (cv2.resize(picture, (SIDE, SIDE), interpolation=kind) / np.float32(255) - _MEAN) / _DEVIATION
        levels = self._model.get_image_embeddings(torch.from_numpy(square).permute(2, 0, 1)[None].to(self._dtype))
        return Embedding(levels, picture.shape[1::-1])

    @torch.inference_mode()
    def ask(
        self,
        embedding: Embedding,
        pixels: Float[np.ndarray, "questions hints 2"],
        kinds: Int[np.ndarray, "questions hints"],
    ) -> tuple[Float[np.ndarray, "answers side side"], Float[np.ndarray, " answers"]]:
        """Three answers to each question, as logits over the whole picture, and the overlap that each expects."""
        places = torch.tensor((pixels + 0.5) * SIDE / embedding.size - 0.5, dtype=torch.float32)
        hints, no_mask = self._model.get_prompt_embeddings(places[None], torch.tensor(kinds)[None])
        logits, scores, *_ = self._model.mask_decoder(
            image_embeddings=embedding.levels[-1],
            image_positional_embeddings=self._model.get_image_wide_positional_embeddings(),
            sparse_prompt_embeddings=hints.to(self._dtype),
            dense_prompt_embeddings=no_mask.to(self._dtype),
            multimask_output=True,
            high_resolution_features=embedding.levels[:-1],
        )
        return logits[0].flatten(0, 1).float().numpy(), scores.flatten().float().numpy()
