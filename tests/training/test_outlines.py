from dataclasses import replace

import cv2
import numpy as np
import pytest

from recon.stereo.cones import outline_gap, signed_distance
from recon.stereo.outlines import weigh_outlines


def _offset(mask, pixels):
    return ((signed_distance(mask > 127) < pixels) * 255).astype(np.uint8)


def test_exact_masks_are_law(block):
    masks, certainty = weigh_outlines(block)
    assert masks is block.masks and certainty is None


@pytest.mark.parametrize("pixels", [-3, 5])
def test_masks_that_are_all_too_large_or_small_move_onto_the_photos_edges(pixels, block):
    masks, _ = weigh_outlines(replace(block, masks=np.stack([_offset(mask, pixels) for mask in block.masks])))
    lengths = sum(cv2.Canny(mask, 100, 200).astype(bool).sum() for mask in block.masks)
    assert abs((masks / 255 - block.masks / 255).sum()) / lengths < 0.6


def test_masks_that_disagree_are_doubted_near_their_outlines_only(block):
    shifts = np.random.default_rng(0).integers(-2, 3, (len(block), 2))
    moved = np.stack([np.roll(mask, shift, (0, 1)) for mask, shift in zip(block.masks, shifts, strict=True)])
    assert outline_gap(block.cameras, moved) > 2 * outline_gap(block.cameras, block.masks)
    _, certainty = weigh_outlines(replace(block, masks=moved))
    distances = np.abs(np.stack([signed_distance(mask > 127) for mask in moved]))
    assert certainty[distances < 0.6].mean() < 128 and certainty[distances > 12].min() == 255


def test_a_part_that_some_masks_miss_is_left_to_the_photos(block):
    cut = block.masks.copy()
    for view in (3, 4, 9):
        cut[view, : np.flatnonzero(cut[view].any(1))[0] + 30] = 0
    masks, certainty = weigh_outlines(replace(block, masks=cut))
    lost, others = (block.masks > 127) & (cut <= 127), np.delete(np.arange(len(block)), [3, 4, 9])
    assert (masks[lost] == 255).mean() > 0.9 and (certainty[lost] == 0).mean() > 0.9
    assert (masks[others] != block.masks[others]).sum() < 0.06 * (block.masks[others] > 127).sum()


def test_what_every_mask_leaves_out_stays_out(block):
    """The object's top, above a plane."""
    steps = np.linspace(-1, 1, 400)
    below = np.stack(np.meshgrid(steps, steps, [0.0]), -1).reshape(-1, 3)
    masks = block.masks.copy()
    for mask, pixels in zip(masks, block.cameras.project(below[np.linalg.norm(below, axis=1) < 0.9])[0], strict=True):
        mask[: int(pixels[:, 1].min())] = 0
    assert (masks != block.masks).any()
    assert not weigh_outlines(replace(block, masks=masks)).masks[(masks == 0) & (block.masks > 127)].any()
