"""How alike a render and a photo are."""

import numpy as np
from jaxtyping import Num, Shaped
from skimage.metrics import structural_similarity
from skimage.util import img_as_float

from recon.errors import InputError

Image = Num[np.ndarray, "height width *channels"]  # unsigned integers over their full range, or floats from 0 to 1
Mask = Shaped[np.ndarray, "height width"]  # likewise, or booleans; a pixel counts from one half up

_LEAST_ERROR = 1e-10  # 100 dB, since JSON has no infinity
_SSIM_WINDOW = 11


def psnr(render: Image, photo: Image, mask: Mask | None = None) -> float:
    """In decibels, over the mask's pixels."""
    render, photo, counted = _prepared(render, photo, mask)
    # scikit-image's would import scipy.stats, which takes every run half a second.
    error = np.square(render[counted] - photo[counted]).mean(dtype=float)
    return float(-10 * np.log10(np.maximum(error, _LEAST_ERROR)))


def ssim(render: Image, photo: Image, mask: Mask | None = None) -> float:
    """Wang et al.'s index with their Gaussian window, averaged over the mask's pixels. What is off it has no effect."""
    render, photo, counted = _prepared(render, photo, mask)
    inner = (slice(_SSIM_WINDOW // 2, -(_SSIM_WINDOW // 2)),) * 2
    if not counted[inner].any():
        raise InputError(f"SSIM needs a whole window of {_SSIM_WINDOW} pixels round some pixel. Use larger images.")
    _, local = structural_similarity(
        render * counted[..., None],
        photo * counted[..., None],
        data_range=1,
        channel_axis=2,
        gaussian_weights=True,
        use_sample_covariance=False,
        full=True,
    )
    return float(local[inner][counted[inner]].mean())


def image_scores(render: Image, photo: Image, mask: Mask | None = None) -> dict[str, float]:
    return {"psnr": psnr(render, photo, mask), "ssim": ssim(render, photo, mask)}


def whole_image_scores(render: Image, photo: Image, mask: Mask, counted: Mask | None = None) -> dict[str, float]:
    """Scores a render over black against the photo times its mask, so that what is drawn beside the object counts."""
    over_black = np.atleast_3d(img_as_float(photo)) * img_as_float(mask)[..., None]
    scores = image_scores(np.atleast_3d(render), over_black, counted)
    return {f"whole_{name}": score for name, score in scores.items()}


def _prepared(render: Image, photo: Image, mask: Mask | None) -> tuple[Image, Image, Mask]:
    counted = np.ones(photo.shape[:2], bool) if mask is None else img_as_float(mask) >= 0.5
    if render.shape != photo.shape or counted.shape != photo.shape[:2]:
        raise InputError(f"The images and mask measure {render.shape}, {photo.shape} and {counted.shape}. Match them.")
    if not counted.any():
        raise InputError("The mask is empty, so no pixel can be compared. Leave this photo out, or mend its mask.")
    return np.atleast_3d(img_as_float(render)), np.atleast_3d(img_as_float(photo)), counted
