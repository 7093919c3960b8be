"""Masks that are not the object's outlines."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from benchmarks.formats import views_of, write_format
from recon.capture.masks import find_masks
from recon.capture.settings import CaptureSettings
from recon.finding.meaning import meaning_of
from recon.finding.shots import depth_in, overlap
from recon.loading.load import load_capture
from recon.placing.survey import CHECKING, sparse_points, take_survey

NO_MODEL = CaptureSettings(use_segmenter=False)
Y, X = np.mgrid[:150, :200]
BORDER = (X < 4) | (X > 195) | (Y < 4) | (Y > 145)


def blob(view, reach):
    x, y = np.random.default_rng(view).uniform(-reach, reach, 2) * (200, 150) + (100, 75)
    return np.hypot(X - x, Y - y) < 20


def box(region, _):
    x, y, width, height = cv2.boundingRect(region.view(np.uint8))
    return (x - 3 <= X) & (x + width + 3 > X) & (y - 3 <= Y) & (y + height + 3 > Y)


def repaint(case, draw):
    for view, path in enumerate(sorted((case / "mask").iterdir())):
        Image.fromarray(draw(np.asarray(Image.open(path).convert("L")) > 127, view)).save(path)


@pytest.fixture(scope="module")
def truth(scene):
    return load_capture(scene).masks > 127


@pytest.fixture(scope="module")
def survey(scene, views):
    return take_survey(views, find_masks(scene, [view.photo for view in views], CaptureSettings()), CHECKING)


@pytest.mark.parametrize(
    ("draw", "is_inverted", "meaning"),
    [
        pytest.param(lambda region, _: region, False, "outline", id="outline"),
        pytest.param(lambda region, _: region, True, "outline", id="black outline"),
        pytest.param(lambda *_: ~BORDER, False, "usable", id="border"),
        pytest.param(lambda *_: np.hypot(X - 100, Y - 75) < 75, False, "usable", id="lens circle"),
        pytest.param(lambda *_: (abs(X - 100) < 70) & (abs(Y - 75) < 62), False, "usable", id="fixed window"),
        pytest.param(lambda *_: (abs(X - 100) < 60) & (abs(Y - 135) < 6), True, "ignored", id="subtitle"),
        pytest.param(lambda *_: (abs(X - 110) < 25) & (abs(Y - 70) < 6), True, "ignored", id="watermark"),
        pytest.param(lambda _, view: blob(view, 0.25), True, "ignored", id="hand"),
        pytest.param(lambda _, view: blob(view, 0.45), False, "ignored", id="white on what moves"),
        pytest.param(lambda region, view: region | (30 + 2 * view < Y), False, "around", id="sky"),
        pytest.param(box, False, "loose", id="boxes"),
        pytest.param(lambda region, _: depth_in(region) > -9, False, "loose", id="too large"),
    ],
)
def test_what_masks_mean_is_told_from_the_photos(survey, truth, draw, is_inverted, meaning):
    survey = replace(survey, masks=[draw(region, view) * np.uint8(255) for view, region in enumerate(truth)])
    assert meaning_of(survey, sparse_points(survey), is_inverted, CaptureSettings()) == meaning


@pytest.mark.finds_the_object
def test_a_hand_is_ignored_and_the_object_is_outlined_behind_it(case, truth, tmp_path):
    hands = np.stack([blob(view, 0.25) for view in range(len(truth))])
    repaint(case, lambda _, view: ~hands[view])
    for path, hand in zip(sorted((case / "image").iterdir()), hands, strict=True):
        Image.fromarray(np.where(hand[..., None], np.uint8([220, 160, 130]), Image.open(path))).save(path)
    for _ in range(2):  # the second time from what the run has kept
        capture = load_capture(case, NO_MODEL, tmp_path / "run")
        assert capture.masks_found and capture.ignored[hands].all() and capture.ignored.sum() < 1.2 * hands.sum()
        assert overlap(capture.masks > 127, truth) > 0.88 and (capture.masks[hands & truth] > 127).mean() > 0.85


@pytest.mark.finds_the_object
def test_boxes_give_way_to_outlines(case, truth):
    repaint(case, box)
    capture = load_capture(case, NO_MODEL)
    assert capture.ignored is None and overlap(capture.masks > 127, truth) > 0.9


def test_where_no_outline_is_found_boxes_are_dropped_and_a_solids_masks_are_kept(case):
    repaint(case, lambda region, _: depth_in(region) > -5)
    assert load_capture(case).masks is not None
    repaint(case, box)
    assert load_capture(case).masks is None
    assert load_capture(case, CaptureSettings(mask_meaning="outline")).masks is not None


def test_a_transparent_border_is_ignored(case):
    shutil.rmtree(case / "mask")
    for path in (case / "image").iterdir():
        Image.fromarray(np.dstack([Image.open(path), np.full_like(X, 255, "u1")]) * ~BORDER[..., None]).save(path)
    capture = load_capture(case)
    assert capture.masks is None and capture.ignored[:, BORDER].all() and not capture.ignored[:, 6:-6, 6:-6].any()


def test_only_some_photos_need_a_mask_of_what_to_ignore(case):
    repaint(case, lambda _, view: ~blob(view, 0.25))
    for path in sorted((case / "mask").iterdir())[3:]:
        path.unlink()
    assert load_capture(case).ignored.any((1, 2)).tolist() == [True] * 3 + [False] * 11


def test_instant_ngps_dynamic_masks_are_ignored_beside_outlines(case, truth):
    Image.fromarray(blob(0, 0.25)).save(case / "image/dynamic_mask_002.png")
    capture = load_capture(case)
    assert np.array_equal(capture.masks > 127, truth) and capture.ignored[2, blob(0, 0.25)].all()
    assert np.flatnonzero(capture.ignored.any((1, 2))).tolist() == [2]


def test_the_meaning_can_be_set(scene, truth):
    capture = load_capture(scene, CaptureSettings(mask_meaning="ignore"))
    assert capture.masks is None and capture.ignored[~truth].all() and not capture.ignored.all()


@pytest.mark.parametrize("pattern", ["image/{}.png.jpg", "image/{}_mask.jpg"])
def test_copies_of_the_photos_are_not_masks(case, views, truth, pattern):
    for view in views:
        Image.open(view.photo.path).save(case / pattern.format(view.photo.path.stem))
    photos = [view.photo for view in views_of(case)]
    masks = find_masks(case, photos, CaptureSettings())
    assert np.array_equal([mask.read((200, 150)) > 127 for mask in masks.values()], truth)
    shutil.rmtree(case / "mask")
    assert not find_masks(case, photos, CaptureSettings())


def test_a_run_from_before_keeps_its_reading_of_the_masks(views, tmp_path):
    case = write_format(views, "transforms", tmp_path / "case")
    (case / "masks").mkdir()
    for view in views:
        Image.fromarray(~BORDER).save(case / "masks" / view.photo.path.name)
    assert load_capture(case, cache=tmp_path / "run").masks is None
    stored = json.loads((file := tmp_path / "run/placement.json").read_text())
    file.write_text(json.dumps({key: stored[key] for key in ("key", "renumbered", "placement")}))
    assert load_capture(case, cache=tmp_path / "run").masks is not None
