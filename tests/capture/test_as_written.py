"""Camera files as people write them, and the other files that lie in a case."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from benchmarks.formats import write_format
from recon.capture.identity import case_fingerprint
from recon.capture.listing import list_photos
from recon.capture.settings import CaptureSettings
from recon.capture.views import cameras_of
from recon.errors import InputError
from recon.loading.choose import read_calibration


def read(case):
    return read_calibration(case, CaptureSettings(), case.parent / "cache").views


@pytest.fixture
def written(views, tmp_path):
    return lambda kind: write_format(views, kind, tmp_path / "case")


@pytest.fixture
def gives_the_cameras(views):
    return lambda case: cameras_of(read(case)).projections == pytest.approx(cameras_of(views).projections, abs=1e-4)


def rewrite(case, frame=dict, name="transforms.json", **shared):
    content = json.loads((case / "transforms.json").read_text())
    (case / "transforms.json").unlink()
    (case / name).write_text(json.dumps({**shared, "frames": list(map(frame, content["frames"]))}))
    return case


@pytest.mark.parametrize("kind", ["colmap_text", "middlebury"])
@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: re.sub(r"\n\s*\n", "\n", text).encode(),
        lambda text: text.replace("\n", "\n\n  # é\n").encode("cp1252"),
        lambda text: text.replace(" ", "\t  ").encode(),
        lambda text: re.sub(r" (?=\S)", ", ", text).encode(),
        lambda text: re.sub(r"\.(?=\d)", ",", text).encode(),
    ],
    ids=["mark", "utf-16", "no blank lines", "comments", "tabs", "commas", "decimal commas"],
)
def test_text_as_editors_save_it(written, gives_the_cameras, kind, respell):
    for file in (case := written(kind)).rglob("*.txt"):
        file.write_bytes(respell(file.read_text()))
    assert gives_the_cameras(case)


def test_lines_of_points_are_not_taken_for_images(written, gives_the_cameras):
    file = (case := written("colmap_text")) / "sparse/0/images.txt"
    counts = iter(range(99))
    file.write_text(re.sub(r"png\n", lambda _: "png\n" + "1.5 2e1 -1 " * next(counts), file.read_text()))
    assert gives_the_cameras(case)


@pytest.mark.parametrize("kind", ["colmap_text", "colmap_binary"])
def test_colmaps_cameras_and_images_are_enough(written, gives_the_cameras, kind):
    for file in ((case := written(kind)) / "sparse/0").iterdir():
        if file.stem not in ("cameras", "images"):
            file.unlink()
    assert gives_the_cameras(case)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("cameras.txt", "3 PINHOLE", "3 OPENCV", "line 6 should give a OPENCV camera's width, height, fx"),
        ("cameras.txt", "3 PINHOLE", "33 PINHOLE", "002.png has the camera 3"),
        ("images.txt", " 3 002.png", " 002.png", "line 9 has 9 fields"),
    ],
)
def test_a_wrong_line_is_named(written, name, old, new, message):
    file = (case := written("colmap_text")) / "sparse/0" / name
    file.write_text(file.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        read(case)


@pytest.mark.parametrize(
    "frame",
    [
        lambda frame: frame | {"transform_matrix": np.ravel(frame["transform_matrix"], "F").tolist()},
        lambda frame: {key.replace("fl_", "f"): value for key, value in frame.items()},
    ],
    ids=["by columns", "fx"],
)
def test_transforms_as_other_tools_write_them(written, gives_the_cameras, frame):
    assert gives_the_cameras(rewrite(written("transforms"), frame))


def test_json_may_hold_comments_and_a_last_comma(written, gives_the_cameras):
    text = (file := written("transforms") / "transforms.json").read_text()
    file.write_text("// my vase\n" + text.replace("}\n ]", "},\n ]"), "utf-16")
    assert gives_the_cameras(file.parent)
    file.write_text(text.replace('.png",', '.png"', 1))
    with pytest.raises(InputError, match="in line 5"):
        read(file.parent)


def test_a_lone_split_is_read_and_its_depth_maps_are_not_photos(written, gives_the_cameras, caplog):
    case = rewrite(written("transforms"), name="transforms_test.json")
    for photo in list((case / "images").iterdir()):
        shutil.copy(photo, photo.with_stem(f"{photo.stem}_depth_0001"))
    assert gives_the_cameras(case) and not caplog.records


def test_maps_beside_photos_do_not_shift_their_order(case, gives_the_cameras):
    for photo in list((case / "image").iterdir()):
        shutil.copy(photo, photo.with_stem(f"{photo.stem}_normal"))
        photo.rename(photo.with_stem(f"{photo.stem}_rgb"))
    assert gives_the_cameras(case)


@pytest.mark.parametrize("pattern", ["pot_({}).png", "pot%20%28{}%29.png", "Pot-{}"])
def test_names_whose_spaces_and_brackets_were_replaced(written, gives_the_cameras, pattern):
    case = rewrite(written("transforms"), lambda frame: frame | {"file_path": pattern.format(frame["file_path"][7:10])})
    for photo in list((case / "images").iterdir()):
        photo.rename(photo.with_stem(f"pot ({photo.stem})"))
    assert gives_the_cameras(case)


def test_a_camera_does_not_take_anothers_photo(written, gives_the_cameras, caplog):
    content = json.loads((file := written("transforms") / "transforms.json").read_text())
    content["frames"].append(content["frames"][5] | {"file_path": "images/000_.png"})
    file.write_text(json.dumps(content))
    assert gives_the_cameras(file.parent) and "without a photo (images/000_.png)" in caplog.text


def test_names_that_differ_are_shown_side_by_side(written):
    case = rewrite(written("transforms"), lambda frame: frame | {"file_path": "vase" + frame["file_path"][7:]})
    with pytest.raises(InputError, match=r"names vase000\.png.*are named 000\.png"):
        read(case)


def test_k4_means_what_the_model_says(written):
    ideal, lens = np.array([[0.67, 0.5], [-0.3, 0.1]]), {"k1": -0.05, "k2": 0.1, "p1": 0.01, "p2": -0.02, "k3": -0.15}

    def opencv(*more):
        points, zero = np.c_[ideal, [1, 1]], np.zeros(3)
        return cv2.projectPoints(points, zero, zero, np.eye(3), np.r_[list(lens.values()), more])[0][:, 0]

    case = rewrite(written("transforms"), camera_model="OPENCV", k4=0.05, **lens)
    distortion, seen = read(case)[0].distortion, opencv() + 0.05 * ideal * np.vecdot(ideal, ideal)[:, None] ** 4
    assert distortion.apply(ideal) == pytest.approx(seen) and distortion.remove(seen) == pytest.approx(ideal)
    rewrite(case, camera_model="FULL_OPENCV", k4=0.05, k5=0.1, k6=-0.2, **lens)
    assert read(case)[0].distortion.apply(ideal) == pytest.approx(opencv(0.05, 0.1, -0.2))


def test_photos_of_a_mask_are_photos_and_masks_are_not(case):
    photos = sorted((case / "image").iterdir())
    photos[6:] = [photo.rename(photo.with_stem(f"mask front {photo.stem}")) for photo in photos[6:]]
    for name in ("mask.png", "001_mask.png", "mask_7.jpg", "mask front 008_mask.png"):
        Image.open(case / "mask/000.png").save(case / "image" / name)
    assert list_photos(case) == photos


def test_an_exported_models_textures_are_not_photos(case):
    photos, before = list_photos(case / "image"), case_fingerprint(case / "image", CaptureSettings())
    for name in ("vase.mtl", "vase_colour.png", "vase_normal.png"):
        shutil.copy(photos[0], case / "image" / name)
    assert list_photos(case / "image") == photos and case_fingerprint(case / "image", CaptureSettings()) == before


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("images/under/4.jpg", "the images in images"),
        ("4.jpg", "the images in case"),
        ("images/4.DNG", "4.DNG, of a kind"),
        ("cameras.xml", "cameras.xml, so the poses"),
        ("dense/sparse/cameras.bin", "cameras.bin, so the poses"),
    ],
)
def test_files_that_are_not_read_are_named(tmp_path, caplog, name, said):
    for each in ("images/1.jpg", "images/2.jpg", "images/3.jpg", "images/3.dng", name):
        (file := tmp_path / "case" / each).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    with pytest.raises(InputError, match="not a whole"):
        read(tmp_path / "case")
    (warning,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert said in warning
