"""The image metrics that reconstruction does not use."""

import sys

import numpy as np
import pytest
import torch

from recon.fitting import scores

NOISE = np.random.default_rng(0).random((40, 64, 3), np.float32)


def test_halving_an_image_moves_both_spectra_by_six_decibels():
    assert scores.spectral_distances(NOISE / 2, NOISE) == pytest.approx((6.02, 6.02), abs=0.01)


def test_a_shift_moves_neither_spectrum_and_a_mirror_only_the_full_one():
    assert scores.spectral_distances(np.roll(NOISE, 7, 1), NOISE) == pytest.approx((0, 0), abs=1e-3)
    full, by_ring = scores.spectral_distances(NOISE[::-1], NOISE)
    assert full > 5
    assert by_ring < 1e-3


@pytest.mark.parametrize("channels", [1, 3])
def test_flip_grows_with_the_error(channels):
    pytest.importorskip("flip_evaluator", reason="FLIP is in the extra `fit`")
    truth = NOISE[..., :channels]
    assert 0 == scores.flip(truth, truth) < scores.flip(truth * 0.9, truth) < scores.flip(truth * 0.5, truth)


def test_lpips_is_measured_only_where_its_weights_are(tmp_path, monkeypatch):
    stand_in = "def LPIPS(net, verbose):\n    return lambda one, other, normalize: (one - other)[0, 2].abs().mean()\n"
    (tmp_path / "lpips.py").write_text(stand_in)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lpips", raising=False)
    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path))
    monkeypatch.setattr(scores, "_lpips_network", scores._lpips_network.__wrapped__)
    assert scores.perceptual_distance(NOISE / 2, NOISE) is None
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/alexnet-owt-7be5be79.pth").touch()
    assert scores.perceptual_distance(NOISE / 2, NOISE) == pytest.approx(NOISE[..., 2].mean() / 2, rel=1e-4)
    del sys.modules["lpips"]
