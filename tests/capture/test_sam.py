import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from recon.finding.segmenter import FIRST_CORNER, LAST_CORNER, OFF, ON, SIDE, Segmenter


def test_the_network_is_that_of_transformers(tmp_path):
    """A narrow one with random weights, which has padded windows, global attention and every kind of hint."""
    from transformers import Sam2Config, Sam2Model

    torch.manual_seed(0)
    widths = [8, 16, 32, 64]
    backbone = {
        "model_type": "sam2_hiera_det_model",
        "hidden_size": 8,
        "embed_dim_per_stage": widths,
        "blocks_per_stage": [1, 2, 3, 2],
    }
    vision = {
        "backbone_config": backbone | {"global_attention_blocks": [5], "image_size": [SIDE, SIDE]},
        "backbone_channel_list": widths[::-1],
        "backbone_feature_sizes": [[SIDE // stride] * 2 for stride in (4, 8, 16)],
    }
    model = Sam2Model(Sam2Config(vision_config=vision, prompt_encoder_config={"image_size": SIDE})).eval()
    model.requires_grad_(False)
    for weights in model.parameters():
        weights += torch.randn_like(weights) * (0.3 if weights.ndim == 1 else weights[0].numel() ** -0.5)
    model.prompt_encoder.shared_embedding = model.shared_image_embedding
    model.config.to_json_file(tmp_path / "config.json", use_diff=False)
    save_file({name: each.clone() for name, each in model.state_dict().items()}, tmp_path / "model.safetensors")

    random = np.random.default_rng(0)
    picture = cv2.resize(random.integers(0, 255, (40, 40, 3), np.uint8), (SIDE, SIDE))
    pixels, kinds = random.uniform(0, SIDE, (6, 4, 2)), np.tile([FIRST_CORNER, LAST_CORNER, ON, OFF], (6, 1))
    segmenter = Segmenter(tmp_path, torch.float32)
    logits, scores = segmenter.ask(segmenter.embed(picture), pixels, kinds)
    normalised = torch.tensor((picture / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    theirs = model(normalised.permute(2, 0, 1)[None], torch.tensor(pixels).float()[None], torch.tensor(kinds)[None])
    assert logits.std() > 0.3
    np.testing.assert_allclose(logits, theirs.pred_masks[0].flatten(0, 1), atol=2e-3 * logits.std())
    assert scores == pytest.approx(theirs.iou_scores.flatten().numpy(), abs=1e-4)
