import socket
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from huggingface_hub import constants

from benchmarks.outlines import outline_errors
from recon.capture.develop import Frame, filled_box
from recon.capture.identity import case_fingerprint
from recon.capture.settings import CaptureSettings
from recon.capture.views import Calibration, View
from recon.errors import InputError
from recon.finding.checks import are_needless
from recon.finding.cut import cheapest_cut
from recon.finding.findings import findings_key
from recon.finding.saved import SavedMasks
from recon.finding.segmenter import Segmenter
from recon.finding.sharpen import sharpened
from recon.finding.weights import FILES, MODEL, REVISION, weights_folder
from recon.geometry.lens import Distortion


def annulus(outer, inner, shape=(150, 200)):
    rows, columns = np.indices(shape)
    radii = np.hypot(rows - 70.3, columns - 95.6)
    return (np.minimum(outer - radii, radii - inner) + 0.5).clip(0, 1)


@pytest.mark.parametrize("error", [-3, 3])
def test_an_outline_and_its_hole_move_onto_the_edge(error):
    true = annulus(50, 20)
    picture = 90 + true[..., None] * [60, 20, -10] + np.random.default_rng(0).normal(0, 3, (*true.shape, 3))
    mask = sharpened(picture.astype("u1"), annulus(50 + error, 20 - error) > 0.5, np.zeros(true.shape, "f4"), 3)
    errors = outline_errors(mask, (255 * true).astype("u1"))
    assert np.abs(errors).mean() < 0.25 and abs(errors.mean()) < 0.15


def test_the_cut_keeps_a_region_only_if_it_pays_for_its_outline():
    gains = np.full((40, 60), -1, "f4")
    gains[10:30, 5:25] = gains[19:21, 45:47] = 1
    kept = cheapest_cut(gains, np.ones((2, 40, 60)), (gains > 0).astype("f4")) > 0.5
    assert kept[12:28, 7:23].all() and not kept[:, 27:].any()


def test_a_saved_mask_lies_on_the_distorted_photo(views, tmp_path):
    view = replace(views[0], distortion=Distortion("SIMPLE_RADIAL", (-0.8,)))
    frame = Frame.of(view, filled_box(view), 1)
    drawn = (255 * annulus(60, 20, frame.size[::-1])).astype("u1")
    (saved := SavedMasks(tmp_path / "masks", [view])).write("key", lambda _: (frame, drawn))
    assert cv2.imread(str(tmp_path / "masks/000.png")).shape[1::-1] == view.photo.size
    assert np.abs(outline_errors(frame.develop("L", saved.read("key")[view.photo.path])[1], drawn)).mean() < 0.15
    assert saved.read("another key") == {}


def test_the_keys_that_version_0_1_stored_still_hold(tmp_path):
    (tmp_path / "a.png").write_bytes(b"photo")
    view = View(SimpleNamespace(path=tmp_path / "a.png"), np.eye(3), np.eye(3), np.ones(3))
    calibration, settings = Calibration(tmp_path, [view]), CaptureSettings(use_masks=False)
    key = "b29ac64584ca0376e9a9aebc2d97f4f46d6cab816344a077944e74dcf1aa7343"
    assert findings_key(calibration, {}, settings) == key
    assert findings_key(calibration, {}, replace(settings, use_segmenter=False)) != key
    assert case_fingerprint(tmp_path, settings) == "3b9fa56542dc254b146980f56dca3f57693d4e8b1390324214eda1706c986de8"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty cache, and a hub that refuses connections."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{unheard.getsockname()[1]}")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: pytest.fail("a download began"))
        monkeypatch.setattr("recon.finding.weights.getproxies", dict)
        yield tmp_path


@pytest.mark.parametrize("unless", [None, "framed", "plain", "unbounded", "picked", "loosely masked"])
def test_a_textured_object_with_stated_bounds_that_overflows_needs_no_outlines(unless):
    outlines = [annulus(60 if unless == "framed" else 90, -1) > 0.5] * 5
    view = SimpleNamespace(within=unless == "loosely masked")
    calibration = SimpleNamespace(to_world=None if unless == "unbounded" else np.eye(4), views=[view])
    clues = SimpleNamespace(points=np.zeros((300 if unless == "plain" else 2000, 3)), pick=unless == "picked" or None)
    assert are_needless(outlines, calibration, clues) == (unless is None)


def test_an_unreachable_hub_is_given_up_at_once(hub, caplog):
    assert weights_folder(None) is None and "dataset.segmenter_folder" in caplog.text


def test_a_timeout_of_years_still_fetches(hub, monkeypatch):
    waits = []

    def download(*_, **__):
        waits.append(constants.HF_HUB_ETAG_TIMEOUT)

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr("recon.finding.weights._knock", lambda endpoint: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    weights_folder(None)
    assert len(waits) == len(FILES) and 1000 * max(waits) < 2**31


def test_fetched_weights_need_no_network_and_damaged_ones_are_named(hub):
    (folder := hub / f"models--{MODEL.replace('/', '--')}" / "snapshots" / REVISION).mkdir(parents=True)
    for name in FILES:
        (folder / name).write_text("{}")
    assert weights_folder(None) == folder
    with pytest.raises(InputError, match="no usable SAM 2 model"):
        Segmenter(folder)
