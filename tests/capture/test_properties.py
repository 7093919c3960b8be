"""Seeded properties of the readers: any cameras come back, and any damage is an InputError."""

import shutil
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from benchmarks.formats import FORMATS, write_format
from recon.capture.photos import inspect_photo, read_pixels
from recon.capture.settings import CaptureSettings
from recon.errors import InputError
from recon.loading.choose import read_calibration

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)
TOKENS = [b"", b"\0", b"\xff", b"\xff" * 8, b"-", b"(", b" ", b"\n", b"e999", b"NaN", b"null", b"[]", b'"']


def read(case):
    return read_calibration(case, CaptureSettings(), case.parent / "cache").views


@st.composite
def damaged(draw, content):
    at = draw(st.integers(0, min(len(content), 300) - 1) | st.integers(0, len(content) - 1))
    token = draw(st.sampled_from(TOKENS))
    return content[:at] + token + content[at + draw(st.sampled_from([len(token), 1, len(content)])) :]


@pytest.mark.parametrize("kind", FORMATS)
@settings(seeded, max_examples=10)
@given(
    turn=st.tuples(*[st.floats(-3.2, 3.2)] * 3),
    centre=st.tuples(*[st.floats(-1e6, 1e6)] * 3),
    focal=st.floats(20, 1e4),
    name=st.from_regex(r"[a-zé0-9][a-zA-Zé0-9 ._(),'-]{0,10}", fullmatch=True).filter(lambda name: "mask" not in name),
)
def test_any_camera_under_any_name_is_read_back(views, tmp_path_factory, kind, turn, centre, focal, name):
    folder, rotation = tmp_path_factory.mktemp("any"), Rotation.from_rotvec(turn).as_matrix()
    intrinsics = np.array([[focal, 0, 99.5], [0, focal, 74.5], [0, 0, 1]])
    paths = [shutil.copyfile(views[0].photo.path, folder / f"{name}{index}.png") for index in range(3)]
    stated = replace(views[0], intrinsics=intrinsics, rotation=rotation, centre=np.array(centre))
    again = read(write_format([replace(stated, photo=inspect_photo(path)) for path in paths], kind, folder / "case"))
    assert [view.photo.path.name for view in again] == [path.name for path in paths]
    for part in ("intrinsics", "rotation", "centre"):
        assert getattr(again[1], part) == pytest.approx(getattr(stated, part), abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("neus", "cameras_sphere.npz"),
        ("transforms", "transforms.json"),
        ("middlebury", "case_par.txt"),
        ("llff", "poses_bounds.npy"),
        ("colmap_text", "sparse/0/cameras.txt"),
        ("colmap_text", "sparse/0/images.txt"),
        ("colmap_binary", "sparse/0/images.bin"),
        ("colmap_binary", "sparse/0/cameras.bin"),
    ],
)
def test_a_damaged_camera_file_is_refused_or_gives_true_rotations(views, case, kind, name):
    case = case if kind == "neus" else write_format(views[:4], kind, case.parent / kind)

    @seeded
    @given(damaged((case / name).read_bytes()))
    def check(content):
        (case / name).write_bytes(content)
        with suppress(InputError):
            for view in read(case):
                assert np.linalg.det(view.rotation) == pytest.approx(1)
                assert np.isfinite(view.intrinsics).all() and np.isfinite(view.centre).all()

    check()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_damaged_exif_does_not_spoil_a_photo(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Model], exif[ExifTags.Base.Orientation] = "Phone", 3
    exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base.FocalLengthIn35mmFilm: 26, ExifTags.Base.FocalLength: 4.2})
    whole = exif.tobytes()
    for at in range(len(b"Exif\0\0"), len(whole)):
        for byte in (b"\0", b"\xff"):
            Image.new("L", (8, 8), 90).save(tmp_path / "photo.jpg", exif=whole[:at] + byte + whole[at + 1 :])
            assert (read_pixels(inspect_photo(tmp_path / "photo.jpg"), (8, 8), "L") == 90).all()
