import numpy as np
import pytest

from recon.errors import InputError
from recon.metrics.images import image_scores, psnr, ssim, whole_image_scores

PHOTO = np.random.default_rng(0).integers(0, 200, (32, 40, 3), np.uint8)


def test_psnr_of_an_offset_is_the_same_for_bytes_and_floats():
    assert psnr(PHOTO + 10, PHOTO) == pytest.approx(20 * np.log10(25.5))
    assert psnr((PHOTO + 10) / 255, PHOTO) == pytest.approx(20 * np.log10(25.5))


def test_ssim_of_flat_images_is_the_luminance_term():
    expected = (2 * 0.2 * 0.6 + 1e-4) / (0.2**2 + 0.6**2 + 1e-4)
    assert ssim(np.full((20, 20), 0.2), np.full((20, 20), 0.6)) == pytest.approx(expected)


def test_only_the_masks_pixels_count():
    mask = np.zeros((32, 40), np.uint8)
    mask[:, :20] = 255
    render = np.where(mask[..., None] > 0, PHOTO, 255 - PHOTO)
    assert image_scores(render, PHOTO, mask) == pytest.approx({"psnr": 100, "ssim": 1})
    assert ssim(render, PHOTO, mask == 0) < 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PHOTO[1:], PHOTO), "measure"),
        ((PHOTO, PHOTO, np.zeros((32, 40))), "empty"),
        ((PHOTO[:8], PHOTO[:8]), "larger"),
    ],
)
def test_images_that_cannot_be_compared(arguments, message):
    with pytest.raises(InputError, match=message):
        image_scores(*arguments)


def test_whole_image_scores_count_what_is_drawn_beside_the_object():
    photo, mask = np.full((20, 20, 3), 0.5), np.zeros((20, 20), bool)
    mask[:10] = True
    assert whole_image_scores(photo * mask[..., None], photo, mask) == {"whole_psnr": 100, "whole_ssim": 1}
    assert whole_image_scores(photo, photo, mask)["whole_psnr"] == pytest.approx(-10 * np.log10(0.5**2 / 2))
    assert whole_image_scores(photo, photo, mask, counted=mask)["whole_psnr"] == 100
