import json
import logging
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from benchmarks.formats import views_of, write_format
from benchmarks.outlines import outline_errors
from recon.capture.settings import CaptureSettings
from recon.errors import InputError
from recon.finding import outlines, search
from recon.finding.hull import Grid, Votes
from recon.finding.preview import tiles_of
from recon.finding.shots import Shot, overlap
from recon.finding.weights import weights_folder
from recon.loading.load import load_capture
from recon.scenes.scene import Material, Shape

pytestmark = pytest.mark.finds_the_object
NO_MODEL = CaptureSettings(use_masks=False, use_segmenter=False)
BALLS = np.array([[0, 0, 30], [62, 30, 14]])  # each as high as its radius


def ring(points):
    x, y, z = points.T
    return np.hypot(np.hypot(x, z - 50) - 36, y) - 14


def balls(points):
    return (np.linalg.norm(points[:, None] - BALLS, axis=2) - BALLS[:, 2]).min(1)


def clay(points):
    return np.full_like(points, (0.30, 0.36, 0.46))


@pytest.fixture(scope="module")
def make_plain(make_scene):
    def make(distance, lower, upper):
        shape, material = Shape(distance, clay, lower, upper), Material(grain=0, gloss=0)
        return make_scene(shape=shape, material=material, size=(280, 210), elevations=(25, 55))

    return make


@pytest.fixture(scope="module")
def plain(make_plain):
    """An upright ring without a feature."""
    return make_plain(ring, (-53, -17, -2), (53, 17, 103))


@pytest.fixture(scope="module")
def true_masks(plain):
    return load_capture(plain).masks


@pytest.fixture(scope="module")
def unbounded(plain, tmp_path_factory):
    """Its photos and cameras alone."""
    return write_format(views_of(plain), "middlebury", tmp_path_factory.mktemp("unbounded") / "case")


@pytest.fixture(scope="module")
def first_run(unbounded, tmp_path_factory):
    return load_capture(unbounded, NO_MODEL, folder := tmp_path_factory.mktemp("run")), folder


@pytest.fixture
def run(first_run, tmp_path):
    return shutil.copytree(first_run[1], tmp_path / "run")


def assert_close(capture, true_masks):
    assert capture.masks_found
    errors = np.concatenate(list(map(outline_errors, capture.masks, true_masks, strict=True)))
    assert np.median(np.abs(errors)) <= 0.5 and abs(errors.mean()) < 0.5
    assert min(map(overlap, capture.masks > 127, true_masks > 127, strict=True)) > 0.9


def forbid(monkeypatch, name):
    monkeypatch.setattr(outlines, name, lambda *_: pytest.fail(f"{name} was called"))


def erase_a_corner(path):
    mask = np.array(Image.open(path))
    mask[:105, :140] = 0
    Image.fromarray(mask).save(path)
    return mask


def test_a_plain_object_its_bounds_and_its_table_are_found_without_the_model(first_run, true_masks):
    capture, _ = first_run
    assert_close(capture, true_masks)
    centre, radius = capture.to_world[:3, 3], capture.to_world[0, 0]
    assert 50 + np.linalg.norm(centre - [0, 0, 50]) < radius < 65
    assert capture.support @ np.linalg.inv(capture.to_world) * radius == pytest.approx([0, 0, 1, 0], abs=0.3)


def test_the_preview_draws_the_outline_and_the_bounds_round_it(first_run):
    capture, folder = first_run
    for tile in tiles_of(capture):
        assert tile.bounded[tile.outlined].all() and 0.2 < tile.outlined.sum() / tile.bounded.sum() < 0.8
    red, green, blue = np.asarray(Image.open(folder / "preview.jpg"), int).T
    assert (red - blue > 150).mean() > 0.002 and (green - red > 80).mean() > 0.002


def test_the_votes_are_the_same_on_any_number_of_threads(plain, monkeypatch):
    shots = [Shot.of(view, None, 0.01) for view in views_of(plain)]
    regions, votes = [shot.picture[..., 2] > shot.picture[..., 0] for shot in shots], []
    for threads in (1, 5):
        monkeypatch.setattr(cv2, "getNumThreads", lambda threads=threads: threads)
        votes.append(Votes.of(Grid.between(np.full(3, -60), np.full(3, 110), 12), shots, regions, 0.2))
    assert np.array_equal(votes[0].depths, votes[1].depths) and np.ptp(votes[0].sightings) > 0


def test_the_model_finds_it_too(plain, true_masks):
    if weights_folder(None) is None:
        pytest.skip("the segmenter cannot be fetched")
    assert_close(load_capture(plain, CaptureSettings(use_masks=False)), true_masks)


def test_photos_that_the_search_passes_over_get_masks(plain, true_masks, monkeypatch):
    monkeypatch.setattr(search, "_KEYS", 11)
    assert_close(load_capture(plain, NO_MODEL), true_masks)


def test_given_masks_need_no_search(plain, monkeypatch):
    forbid(monkeypatch, "weights_folder"), forbid(monkeypatch, "search")
    assert not load_capture(plain).masks_found
    assert load_capture(plain, CaptureSettings(use_masks=False, find_object=False)).masks is None


def test_saved_masks_are_used_again_with_their_corrections(unbounded, run, monkeypatch):
    forbid(monkeypatch, "search")
    corrected = erase_a_corner(run / "masks/003.png")
    for settings in (NO_MODEL, replace(NO_MODEL, sphere_scale=1.1)):
        assert np.array_equal(load_capture(unbounded, settings, run).masks[3], corrected)


def test_without_a_support_the_outlines_are_sought_anew_and_no_table_bounds_them(unbounded, run, monkeypatch):
    tables = []
    monkeypatch.setattr(outlines, "search", lambda _, clues, *__: tables.append(clues.table))
    load_capture(unbounded, replace(NO_MODEL, find_support=False), run)
    assert tables == [None]


def test_saved_masks_serve_as_the_cases_own(unbounded, first_run, tmp_path):
    case = shutil.copytree(unbounded, tmp_path / "case")
    shutil.copytree(first_run[1] / "masks", case / "masks")
    given = load_capture(case)
    assert not given.masks_found and np.array_equal(given.masks, first_run[0].masks)


def test_lost_masks_are_found_again_in_the_same_frame_and_corrections_are_kept(unbounded, first_run, run, caplog):
    corrected = erase_a_corner(run / "masks/003.png")
    (run / "masks/004.png").unlink()
    stored = json.loads((run / "placement.json").read_text())
    stored["placement"]["to_world"][0][3] = 1.25
    (run / "placement.json").write_text(json.dumps(stored))
    capture = load_capture(unbounded, NO_MODEL, run)
    assert capture.to_world[0, 3] == 1.25 and np.array_equal(capture.masks, first_run[0].masks)
    assert np.array_equal(Image.open(run / "masks.edited.1/003.png"), corrected) and "masks.edited.1" in caplog.text


def test_offline_it_says_so_and_looks_again_in_the_next_run(plain, true_masks, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    caplog.set_level(logging.INFO)
    assert_close(load_capture(plain, CaptureSettings(use_masks=False), tmp_path / "run"), true_masks)
    assert "(156 MB) cannot be fetched" in caplog.text and "without the segmenter" in caplog.text
    assert json.loads((tmp_path / "run/placement.json").read_text())["is_final"] is False


def test_a_pixel_picks_one_of_two_objects(make_plain):
    case = make_plain(balls, (-33, -33, -2), (79, 47, 63))
    view = views_of(case)[-1]
    x, y, depth = view.intrinsics @ view.rotation @ (BALLS[1] - view.centre)
    settings = replace(NO_MODEL, object_photo=view.photo.path.name, object_pixel=(int(x / depth), int(y / depth)))
    for chosen, ball in ((NO_MODEL, BALLS[0]), (settings, BALLS[1])):
        capture = load_capture(write_format(views_of(case), "middlebury", case.parent / str(ball[2])), chosen)
        assert capture.to_world[:3, 3] == pytest.approx(ball, abs=5) and capture.to_world[0, 0] < 1.5 * ball[2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"object_photo": "003.png"}, "Give both"),
        ({"object_photo": "3.png", "object_pixel": (5, 5)}, "names 0 of the posed photos"),
        ({"object_photo": "003.png", "object_pixel": (5, 210)}, "003.png is 280x210"),
        ({"object_photo": "003.png", "object_pixel": (5, 205)}, "No object was found"),
        ({"use_segmenter": True, "segmenter_folder": "nowhere"}, "no config.json and no model.safetensors"),
    ],
)
def test_bad_settings_are_named(plain, settings, message):
    with pytest.raises(InputError, match=message):
        load_capture(plain, replace(NO_MODEL, **settings))


def test_blank_photos_give_no_masks(plain, tmp_path, caplog):
    case = shutil.copytree(plain, tmp_path / "case")
    for path in (case / "image").iterdir():
        Image.new("RGB", (280, 210), "grey").save(path)
    capture = load_capture(case, NO_MODEL)
    assert capture.masks is None and not capture.masks_found and "No outline" in caplog.text
