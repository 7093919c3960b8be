"""Pixels, masks, order and size."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from recon.capture.masks import find_masks
from recon.capture.photos import inspect_photo, read_pixels
from recon.capture.settings import CaptureSettings
from recon.errors import InputError
from recon.loading.load import load_capture

RAMP = np.add.outer(np.arange(24) * 2, np.arange(32) * 6).astype(np.uint8)


@pytest.fixture(scope="module")
def loaded(scene):
    return load_capture(scene)


def masks_of(case):
    photos = [inspect_photo(path) for path in sorted((case / "image").glob("???.png"))]
    return np.array([mask.read((200, 150)) for mask in find_masks(case, photos, CaptureSettings()).values()])


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.fromarray(RAMP)),
        ("deep.png", Image.fromarray(RAMP.astype(np.uint16) * 257)),
        ("deep.tif", Image.fromarray(RAMP.astype(np.uint16) * 257)),
        ("palette.png", Image.fromarray(RAMP).convert("P")),
        ("alpha.PNG", Image.fromarray(np.dstack([RAMP] * 4))),
        ("ink.jpg", Image.fromarray(RAMP).convert("CMYK")),
    ],
)
def test_every_kind_of_image_gives_rgb(tmp_path, name, image):
    image.save(tmp_path / name)
    pixels = read_pixels(inspect_photo(tmp_path / name), (32, 24), "RGB")
    assert pixels == pytest.approx(np.dstack([RAMP] * 3).astype(int), abs=3 if name == "ink.jpg" else 0)


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".png"])
@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_photos_come_upright(tmp_path, orientation, suffix):
    image = Image.fromarray(RAMP)
    image.getexif()[274] = orientation
    image.save(path := tmp_path / f"photo{suffix}", exif=image.getexif())
    photo = inspect_photo(path)
    assert read_pixels(photo, photo.size, "L") == pytest.approx(np.asarray(ImageOps.exif_transpose(image), int), abs=3)


def test_a_jpeg_decoded_small_keeps_its_edges(tmp_path):
    Image.fromarray(np.tile(np.arange(251, dtype=np.uint8), (99, 1))).save(tmp_path / "ramp.jpg", quality=100)
    row = read_pixels(inspect_photo(tmp_path / "ramp.jpg"), (30, 12), "L")[6]
    assert row[2:-2] == pytest.approx(((np.arange(30) + 0.5) * 251 / 30 - 0.5)[2:-2], abs=1.2)


@pytest.mark.parametrize("pattern", ["Masks/{}.png.png", "mask/000{}.PNG", "image/{}_mask.png", "masks/m{}x.png"])
def test_masks_are_found_under_their_usual_names(case, loaded, pattern):
    for path in (case / "mask").rename(case / "old").iterdir():
        (case / pattern).parent.mkdir(exist_ok=True)
        path.rename(case / pattern.format(path.stem))
    assert np.array_equal(masks_of(case), loaded.masks)


@pytest.mark.parametrize("rewrite", [lambda mask: 255 - mask, lambda mask: mask // 128, lambda mask: mask > 127])
def test_masks_are_read_in_either_polarity_and_any_range(case, loaded, rewrite):
    for path in (case / "mask").iterdir():
        Image.fromarray(rewrite(np.asarray(Image.open(path)))).save(path)
    assert np.array_equal(masks_of(case) > 127, loaded.masks > 127)


def test_alpha_is_a_mask_and_white_masks_are_none(case, loaded):
    for path in (case / "mask").iterdir():
        Image.new("RGB", (200, 150), "white").save(path)
    assert not len(masks_of(case))
    shutil.rmtree(case / "mask")
    for name, image, mask in zip(loaded.names, loaded.images, loaded.masks, strict=True):
        Image.fromarray(np.dstack([image, mask])).save(case / "image" / name)
    assert np.array_equal(masks_of(case), loaded.masks)


def test_a_photo_with_an_empty_mask_is_left_out(case):
    Image.new("L", (200, 150)).save(case / "mask/005.png")
    assert sorted({f"{index:03d}.png" for index in range(14)} - set(load_capture(case).names)) == ["005.png"]


@pytest.mark.parametrize("order", [list, lambda numbers: sorted(numbers, key=str)], ids=["numerical", "string"])
def test_strays_and_numbers_without_zeros_change_nothing(case, loaded, order):
    for folder in ("image", "mask"):
        for index, number in enumerate(order(range(14))):
            (case / folder / f"{index:03d}.png").rename(case / folder / f"{number}.PNG")
        for stray in (".DS_Store", "._3.PNG", "Thumbs.db"):
            (case / folder / stray).write_text("stray")
    capture = load_capture(case)
    assert np.array_equal(capture.images, loaded.images) and np.array_equal(capture.masks, loaded.masks)
    assert np.array_equal(capture.cameras.centres, loaded.cameras.centres)


def test_reduced_photos_keep_within_the_total_and_their_cameras_follow(scene, loaded):
    capture = load_capture(scene, CaptureSettings(total_megapixels=0.15))
    assert 0.12e6 < capture.masks.size <= 0.15e6

    def middle(capture):
        mask = capture.masks[2] / capture.masks[2].sum()
        return np.linalg.solve(capture.cameras.intrinsics[2], [*(np.indices(mask.shape) * mask).sum((1, 2))[::-1], 1])

    assert middle(capture) == pytest.approx(middle(loaded), abs=0.05 / loaded.cameras.intrinsics[2, 0, 0])


@pytest.mark.parametrize(
    "wrong", [{"sphere": (0, 0, 0, -1)}, {"up": (0, 0, 0)}, {"sphere_scale": float("nan")}, {"total_megapixels": 1e-9}]
)
def test_senseless_settings_are_refused(wrong):
    with pytest.raises(InputError, match=f"dataset.{next(iter(wrong))}"):
        CaptureSettings(**wrong)
