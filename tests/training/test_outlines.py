from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from recon.config.settings import settings_from
from recon.geometry.rig import Rig
from recon.stereo.cones import outline_gap, signed_distance
from recon.stereo.depth import estimate_depth
from recon.stereo.outlines import Outlines, weigh_outlines
from recon.stereo.overrule import overruled
from recon.stereo.photos import prepare_photos
from recon.stereo.start import starting_surface
from recon.training.begin import begin
from recon.training.pixels import PixelPool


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


def test_one_misplaced_mask_spoils_no_other(block):
    moved = block.masks.copy()
    moved[3] = np.roll(moved[3], 50, 1)
    masks, certainty = weigh_outlines(replace(block, masks=moved))
    assert np.delete(masks != block.masks, 3, 0).sum() < 0.01 * (block.masks > 127).sum()
    assert (certainty[3][(moved[3] > 127) != (block.masks[3] > 127)] == 0).mean() > 0.85


def test_what_every_mask_leaves_out_stays_out(block):
    """The object's top, above a plane."""
    steps = np.linspace(-1, 1, 400)
    below = np.stack(np.meshgrid(steps, steps, [0.0]), -1).reshape(-1, 3)
    masks = block.masks.copy()
    for mask, pixels in zip(masks, block.cameras.project(below[np.linalg.norm(below, axis=1) < 0.9])[0], strict=True):
        mask[: int(pixels[:, 1].min())] = 0
    assert (masks != block.masks).any()
    assert not weigh_outlines(replace(block, masks=masks)).masks[(masks == 0) & (block.masks > 127)].any()


def _holed(capture, views, radius=7):
    """Doubted masks, some of which leave out the same small place on the object's top."""
    masks, top = capture.masks.copy(), capture.cameras.project(np.array([[0, 0, 0.2]]))[0][:, 0]
    for view in views:
        cv2.circle(masks[view], top[view].round().astype(int).tolist(), radius, 0, -1)
    return Outlines(masks, np.full_like(masks, 255))


def _depth(capture, outlines=None):
    photos = prepare_photos(capture, torch.device("cpu"), outlines)
    return estimate_depth(capture, photos, Rig.of(capture.cameras), False, torch.Generator().manual_seed(0))


def test_depths_overrule_holes_in_some_masks_and_add_little_else(block):
    holed = _holed(block, range(0, len(block), 3))
    masks, certainty = overruled(holed, block.cameras, _depth(block), block.support)
    lost = (block.masks > 127) & (holed.masks <= 127)
    assert (masks[lost] == 255).mean() > 0.6 and not certainty[masks != holed.masks].any()
    assert ((masks > 127) & (block.masks <= 127)).sum() < 0.02 * (block.masks > 127).sum()


@pytest.mark.parametrize("radius", [1, 7])
def test_training_does_not_dig_where_the_start_has_overruled_a_mask(radius, block, photos):
    settings = settings_from({"model.start_resolution": 64, "train.shaping_steps": 0})
    model, holed = begin(block, photos, settings.model, settings.train), _holed(block, [2, 5, 7, 12], radius)
    pool = PixelPool(replace(photos, weighed=holed), model, settings.train)
    batch = pool.draw(50_000, torch.Generator().manual_seed(0))
    lost = ((block.masks > 127) & (holed.masks <= 127))[batch.views, *batch.pixels.long().T.flip(0)]
    assert batch.certainty[lost].mean() < 0.1 and batch.certainty[~lost].mean() > 0.9


def test_found_masks_from_one_side_do_not_make_their_whole_hull_solid(block, monkeypatch):
    monkeypatch.setattr("recon.stereo.start._TEXTURED", 0.1)  # four small photos give few depths
    directions = block.cameras.centres / np.linalg.norm(block.cameras.centres, axis=1, keepdims=True)
    given = replace(block.select(np.argsort(-directions @ directions[0])[:4]), support=None)
    depth, poses = _depth(given), Rig.of(given.cameras).given()

    def volume(capture):
        surface = starting_surface(capture, poses, depth, 48**3).surface
        return float((surface.grid < 0).sum()) * surface.spacing**3

    assert 0.1 * volume(given) < volume(replace(given, masks_found=True)) < 0.6 * volume(given)
