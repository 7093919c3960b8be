"""Photos and videos as devices write them."""

from fractions import Fraction

import av
import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from benchmarks.formats import write_format
from recon.capture.masks import Mask
from recon.capture.photos import inspect_photo, read_pixels
from recon.capture.settings import CaptureSettings
from recon.capture.video import extract_frames
from recon.errors import InputError
from recon.loading.choose import read_calibration

PICTURE = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
RED = np.array([200, 60, 40])
LINEAR_RED = ((RED / 255 + 0.055) / 1.055) ** 2.4
TO_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])


def read(path, bands="RGB"):
    photo = inspect_photo(path)
    return read_pixels(photo, photo.size, bands).astype(int)


def write_deep(path, samples, **options):
    if path.suffix == ".tif":
        tifffile.imwrite(path, samples, photometric="rgb", **options)
    else:
        cv2.imwrite(path, samples[..., ::-1])
    return path


@pytest.mark.parametrize("suffix", [".tif", ".png", ".ppm"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_sensors_bits_fill_the_range(tmp_path, suffix, bits):
    samples = np.rint(PICTURE / 255 * (2**bits - 1)).astype(np.uint16)
    assert np.array_equal(read(write_deep(tmp_path / f"a{suffix}", samples)), PICTURE)


def test_a_dark_photo_stays_darker_than_its_series(tmp_path):
    write_deep(tmp_path / "shot_9.tif", PICTURE.astype(np.uint16) * 257, compression="lzw")
    dark = write_deep(tmp_path / "shot_10.tif", PICTURE.astype(np.uint16) * 32)
    assert read(dark) == pytest.approx(PICTURE / 8, abs=1)


@pytest.mark.parametrize(("kind", "white"), [("f2", 1), ("f4", 1), ("f4", 255), ("f8", 1), ("i4", 4095)])
def test_floats_and_planes_are_read_and_a_highlight_darkens_nothing(tmp_path, kind, white):
    samples = (PICTURE / 255 * white).astype(kind)
    samples[0, 0] = 30
    path = write_deep(tmp_path / "a.tif", np.moveaxis(samples, 2, 0), planarconfig="separate")
    assert read(path)[1:] == pytest.approx(PICTURE[1:].astype(int), abs=1)


@pytest.mark.parametrize(("name", "kind"), [("a.png", "u2"), ("a.tif", "u2"), ("a.tif", "f4"), ("a.tif", "i4")])
def test_a_deep_mask_of_0_and_1(tmp_path, name, kind):
    Image.fromarray((labels := PICTURE[..., 0] > 127).astype(kind)).save(tmp_path / name)
    assert np.array_equal(Mask(inspect_photo(tmp_path / name)).read((32, 24)), labels * 255)


def test_a_deep_alpha_is_read(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PICTURE[..., [0, 1, 2, 1]].astype("u2") * 257, extrasamples=["unassalpha"])
    assert np.array_equal(read(tmp_path / "a.tif", "A"), PICTURE[..., 1])


@pytest.mark.parametrize("kind", ["u1", "u2"])
@pytest.mark.parametrize(("orientation", "turns"), [(2, 0), (3, 2), (5, 3), (6, 3), (8, 1)])
def test_a_tiff_and_its_camera_are_turned_together(views, tmp_path, kind, orientation, turns):
    case = write_format(views[:3], "colmap_text", tmp_path / "case")
    for path in list((case / "images").iterdir()):
        stored = read(path)
        write_deep(path.with_suffix(".tif"), stored.astype(kind), extratags=[(274, "H", 1, orientation)])
        path.unlink()
    view = read_calibration(case, CaptureSettings(), tmp_path).views[0]

    def colour_of_a_point(view):
        x, y, depth = view.intrinsics @ view.rotation @ ([25, 10, 40] - view.centre)
        return read(view.photo.path)[round(y / depth), round(x / depth)].tolist()

    assert np.array_equal(read(view.photo.path), np.rot90(read(views[0].photo.path), turns))
    assert colour_of_a_point(view) == colour_of_a_point(views[0])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "deep.tif"])
def test_a_colour_profile_is_applied(tmp_path, name):
    primaries = [0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1]
    profile = imagecodecs.cms_profile("rgb", whitepoint=[0.3127, 0.329, 1], primaries=primaries, gamma=2.2)
    stored = np.tile((TO_P3 @ LINEAR_RED) ** (1 / 2.2), (16, 16, 1))
    if name == "deep.tif":
        write_deep(tmp_path / name, (stored * 65535).astype("u2"), iccprofile=profile)
    else:
        Image.fromarray(np.rint(stored * 255).astype("u1")).save(tmp_path / name, icc_profile=profile, quality=100)
    assert read(tmp_path / name)[8, 8] == pytest.approx(RED, abs=3)


@pytest.mark.parametrize("profile", [imagecodecs.cms_profile("srgb"), imagecodecs.cms_profile("gray"), b"damaged"])
def test_other_profiles_change_no_pixel(tmp_path, profile):
    Image.fromarray(PICTURE).save(tmp_path / "a.png", icc_profile=profile)
    assert np.array_equal(read(tmp_path / "a.png"), PICTURE)


def write_video(path, frames, codec="ffv1", times=None, options=None, layout="yuv420p", **tags):
    """`times` are in thirtieths of a second."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 30, width=frames[0].shape[1], height=frames[0].shape[0], pix_fmt=layout)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for time, pixels in zip(times or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb48le" if pixels.dtype == np.uint16 else "rgb24")
            frame = frame.reformat(format=layout, dst_colorspace=tags.get("colorspace"), dst_color_range="MPEG")
            frame.pts, frame.time_base = time, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("varying.mkv", {"times": [*range(6), *range(6, 60, 9)]}),
        ("varying.avi", {"times": [*range(6), *range(6, 60, 9)], "codec": "mpeg4"}),
        ("browser.webm", {"codec": "libvpx", "options": {"live": "1"}}),
        ("fragments.mp4", {"codec": "mpeg4", "options": {"movflags": "frag_keyframe+empty_moov"}}),
        ("camcorder.m2ts", {"codec": "mpeg2video"}),
    ],
)
def test_every_frame_is_found_whatever_the_header_says(tmp_path, name, how):
    video = write_video(tmp_path / name, [np.roll(PICTURE, step, 1) for step in range(12)], **how)
    assert len(extract_frames(video, 60, tmp_path / "run")) == 12


def test_a_video_that_breaks_off_is_refused(tmp_path):
    video = write_video(tmp_path / "a.mkv", [PICTURE] * 60)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    with pytest.raises(InputError, match=r"breaks off after 1\.0 of its 2\.0 seconds"):
        extract_frames(video, 60, tmp_path / "run")


@pytest.mark.parametrize(("aspect", "shape"), [(Fraction(4, 3), (48, 64)), (Fraction(8, 9), (54, 48))])
def test_pixels_are_made_square(tmp_path, aspect, shape):
    video = write_video(tmp_path / "a.mp4", [np.zeros((48, 48, 3), "u1")] * 3, "mpeg4", sample_aspect_ratio=aspect)
    assert read(extract_frames(video, 3, tmp_path / "run")[0]).shape[:2] == shape


def test_an_interlaced_frame_has_no_comb(tmp_path):
    combed = np.zeros((32, 32, 3), "u1")
    combed[::2] = 200
    video = write_video(tmp_path / "a.mpg", [combed] * 3, "mpeg2video", flags=av.codec.context.Flags.interlaced_dct)
    assert read(extract_frames(video, 3, tmp_path / "run")[0]) == pytest.approx(200, abs=12)


def hlg(light):
    scene = (light * 0.203) ** (1 / 1.2)
    return np.where(scene < 1 / 12, np.sqrt(3 * scene), 0.178833 * np.log(np.abs(12 * scene - 0.284669)) + 0.559911)


def pq(light):
    power = (light * 0.0203) ** 0.159302
    return ((0.835938 + 18.851563 * power) / (1 + 18.6875 * power)) ** 78.84375


def shown(tmp_path, signal, primaries, transfer):
    frames = [np.tile(signal * 65535, (16, 16, 1)).astype("u2")] * 3
    tags = {"color_primaries": primaries, "color_trc": transfer, "colorspace": 9, "color_range": 1}
    video = write_video(tmp_path / "a.mkv", frames, layout="yuv420p10le", **tags)
    return read(extract_frames(video, 3, tmp_path / "run")[0])[8, 8]


@pytest.mark.parametrize(
    ("signal", "primaries", "transfer"),
    [
        (hlg(TO_2020 @ LINEAR_RED), 9, 18),
        (pq(TO_2020 @ LINEAR_RED), 9, 16),
        (1.055 * (TO_P3 @ LINEAR_RED) ** (1 / 2.4) - 0.055, 12, 13),
    ],
)
def test_hdr_and_wide_gamut_video_gives_srgb(tmp_path, signal, primaries, transfer):
    assert shown(tmp_path, signal, primaries, transfer) == pytest.approx(RED, abs=4)


def test_hdr_highlights_keep_their_shading(tmp_path):
    white, brighter = (shown(tmp_path, hlg(np.full(3, light)), 9, 18)[0] for light in (1.0, 2.0))
    assert 220 < white < brighter - 8 < 247
