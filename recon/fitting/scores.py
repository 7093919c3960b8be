"""PEPS's image metrics. Those that this installation cannot measure are None."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float32
from scipy import fft, ndimage

from recon.metrics import images

Pixels = Float32[np.ndarray, "height width channels"]  # from 0 to 1
Scores = dict[str, float | None]

_POWER_FLOOR = 1 / 255**2 / 12  # of rounding to eight bits; without it, empty frequencies would decide the distances
_ALEXNET = "alexnet-owt-7be5be79.pth"
_LPIPS_SIDE = 32  # the least that AlexNet's strides leave anything of


def spectral_distances(decoded: Pixels, truth: Pixels) -> tuple[float, float]:
    """In decibels: the RMS difference of the log power spectra, and the mean difference of their means over rings."""
    height, width = truth.shape[:2]
    rings = np.rint(np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width)) * min(height, width)).astype(int)
    one, other = (np.abs(fft.rfft2(own, axes=(0, 1), norm="ortho")) ** 2 + _POWER_FLOOR for own in (decoded, truth))
    by_ring = [ndimage.mean(power.mean(2), rings, np.unique(rings)) for power in (one, other)]
    in_full, in_rings = np.log10(one / other), np.log10(np.divide(*by_ring))
    return 10 * float(np.sqrt(np.mean(in_full**2))), 10 * float(np.abs(in_rings).mean())


def _colours(pixels: Pixels) -> Float32[np.ndarray, "height width 3"]:
    return np.ascontiguousarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., [0, 0, 0]])


def flip(decoded: Pixels, truth: Pixels) -> float | None:
    if find_spec("flip_evaluator") is None:
        return None
    import flip_evaluator

    return float(flip_evaluator.evaluate(_colours(truth), _colours(decoded), "LDR", applyMagma=False)[1])


@cache
def _lpips_network() -> Any:
    """Only where torchvision has AlexNet's weights already, since it would otherwise download them."""
    if find_spec("lpips") is None or not (Path(torch.hub.get_dir()) / "checkpoints" / _ALEXNET).is_file():
        return None
    import lpips

    return lpips.LPIPS(net="alex", verbose=False)


@torch.no_grad()
def perceptual_distance(decoded: Pixels, truth: Pixels) -> float | None:
    if (network := _lpips_network()) is None or min(truth.shape[:2]) < _LPIPS_SIDE:
        return None
    batches = (torch.from_numpy(_colours(own)).permute(2, 0, 1)[None] for own in (decoded, truth))
    return float(network(*batches, normalize=True))


def image_scores(decoded: Pixels, truth: Pixels) -> Scores:
    lsd, lpsd = spectral_distances(decoded, truth)
    seen = {"flip": flip(decoded, truth), "lpips": perceptual_distance(decoded, truth)}
    return {**images.image_scores(decoded, truth), **seen, "lsd": lsd, "lpsd": lpsd}
