import json
import shutil
import unicodedata
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from benchmarks.formats import FORMATS, write_format
from recon.capture.settings import MOST_PHOTOS, CaptureSettings
from recon.capture.views import cameras_of
from recon.errors import InputError
from recon.loading.choose import read_calibration
from recon.loading.load import load_capture


def read(case, **settings):
    return read_calibration(case, CaptureSettings(**settings), case.parent / "cache").views


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def edit_cameras(case, **matrices):
    np.savez(case / "cameras_sphere.npz", **{**np.load(case / "cameras_sphere.npz"), **matrices})


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_cameras(views, vertices, tmp_path, kind):
    if kind != "llff":
        shift = np.array([[3, 0, 7.25], [0, 0, -4.5], [0, 0, 0]])
        views = [replace(view, intrinsics=view.intrinsics + shift * index / 9) for index, view in enumerate(views)]
    again = read(write_format(views, kind, tmp_path / "é 1.0"))
    assert cameras_of(again).project(vertices)[0] == pytest.approx(cameras_of(views).project(vertices)[0], abs=1e-4)


def test_a_projection_matters_only_up_to_scale_and_sign(case, views):
    edit_cameras(case, world_mat_2=-0.003 * np.load(case / "cameras_sphere.npz")["world_mat_2"])
    assert read(case)[2].intrinsics == pytest.approx(views[2].intrinsics, abs=1e-6)
    assert read(case)[2].rotation == pytest.approx(views[2].rotation, abs=1e-9)


def test_blenders_angle_and_paths_without_a_suffix(views, vertices, tmp_path):
    case = write_format(views, "transforms", tmp_path / "case")
    frames = json.loads((case / "transforms.json").read_text())["frames"]
    frames = [
        {"file_path": f"./{each['file_path'][:-4]}", "transform_matrix": each["transform_matrix"]} for each in frames
    ]
    (case / "transforms.json").unlink()
    angle = 2 * np.arctan(100 / views[0].intrinsics[0, 0])
    (case / "transforms_train.json").write_text(json.dumps({"camera_angle_x": angle, "frames": frames}))
    assert cameras_of(read(case)).project(vertices)[0] == pytest.approx(
        cameras_of(views).project(vertices)[0], abs=1e-4
    )


def test_names_are_found_as_other_systems_spell_them(views, tmp_path):
    case = write_format(views, "transforms", tmp_path / "case")
    (case / "images/000.png").rename(case / "images" / unicodedata.normalize("NFD", "0 Été.PNG"))
    Image.open(case / "images/002.png").save(case / "images/002.jpg"), (case / "images/002.png").unlink()

    def respell(content):
        content["frames"][0]["file_path"] = "images/0 été.png"
        content["frames"][1]["file_path"] = "C:\\Users\\me\\Images\\001.png"

    edit_json(case / "transforms.json", respell)
    assert cameras_of(read(case)).centres == pytest.approx(cameras_of(views).centres)


def test_photos_missing_or_without_a_pose_are_skipped_in_one_line(views, tmp_path, caplog):
    case = write_format(views, "colmap_binary", tmp_path / "case")
    (case / "images/003.png").rename(case / "images/extra.png")
    assert len(read(case)) == len(views) - 1
    (line,) = [record.message for record in caplog.records if record.levelname == "WARNING"]
    assert "003.png" in line and "extra.png" in line


def test_the_largest_colmap_model_is_read_and_other_formats_are_named(views, tmp_path, caplog):
    case = write_format(views, "colmap_text", tmp_path / "case")
    (case / "sparse/0").rename(case / "sparse/1")
    shutil.move(write_format(views[:4], "colmap_binary", tmp_path / "small") / "sparse/0", case / "sparse/0")
    shutil.move(write_format(views, "llff", tmp_path / "llff") / "poses_bounds.npy", case)
    with caplog.at_level("INFO"):
        assert len(read(case)) == len(views)
    assert "as colmap" in caplog.text and "llff" in caplog.text
    with pytest.raises(InputError, match=r"nothing for dataset\.format=neus"):
        read(case, format="neus")


def test_resized_photos_get_resized_cameras_and_cropped_ones_are_refused(views, vertices, tmp_path):
    case = write_format(views, "llff", tmp_path / "case")
    Image.open(case / "images/001.png").resize((100, 75)).save(case / "images/001.png")
    whole, half = (cameras_of(each).project(vertices)[0][1] for each in (views, read(case)))
    assert half + 0.5 == pytest.approx((whole + 0.5) / 2, abs=1e-4)
    Image.new("RGB", (150, 150)).save(case / "images/001.png")
    with pytest.raises(InputError, match=r"001\.png is 150x150"):
        read(case)


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_a_lens_is_undone_whichever_way_the_photo_is_turned(views, vertices, tmp_path, pixels_of, orientation):
    """Each photo's red and green say where its pixel is stored, and OpenCV says where a point should be."""
    case, lens = write_format(views, "transforms", tmp_path / "case"), {"k1": -0.3, "k2": 0.1, "p1": 0.02, "p2": -0.03}
    edit_json(case / "transforms.json", lambda content: content.update(lens))
    exif = Image.Exif()
    exif[274] = orientation
    for path in (case / "images").iterdir():
        Image.fromarray(np.dstack([*np.indices((150, 200))[::-1], np.zeros((150, 200))]).astype("u1")).save(
            path, exif=exif
        )
    capture, view = load_capture(case, CaptureSettings(sphere=(0, 0, 70, 115))), views[3]
    expected = cv2.projectPoints(
        vertices, view.rotation, -view.rotation @ view.centre, view.intrinsics, np.array([*lens.values()])
    )
    places = pixels_of(capture)[3].astype(np.float32)[None]
    errors = (
        cv2.remap(capture.images[3].astype(np.float32), places, None, cv2.INTER_LINEAR)[0, :, :2] - expected[0][:, 0]
    )
    assert np.abs(errors).max() < 0.7 and np.abs(errors.mean(0)).max() < 0.2
    assert (capture.images.shape[1] > capture.images.shape[2]) == (orientation != 3)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda case: (case / "image/004.png").unlink(), "14 cameras, but .* 13 photos"),
        (lambda case: (case / "image/004.png").write_text("no"), r"004\.png is not a whole"),
        (lambda case: (case / "image/004.png").write_bytes((case / "image/004.png").read_bytes()[:9000]), r"004\.png"),
        (lambda case: (case / "mask/004.png").unlink(), r"13 masks for 14 photos, and none for 004\.png"),
        (lambda case: Image.new("L", (90, 90)).save(case / "mask/004.png"), r"004\.png is 90x90"),
        (lambda case: Image.new("1", (13000, 10000)).save(case / "image/004.png"), "limit of 120 megapixels"),
        (lambda case: edit_cameras(case, world_mat_5=np.full((4, 4), np.nan)), "npz: world_mat_5 holds a NaN"),
        (lambda case: edit_cameras(case, world_mat_5=np.zeros((4, 4))), "world_mat_5 is singular"),
        (lambda case: edit_cameras(case, scale_mat_0=np.diag([1, 2, 1, 1])), "scale_mat_0 does not map"),
        (lambda case: (case / "cameras_sphere.npz").write_bytes(b"PK\3\4"), "npz cannot be read"),
        (lambda case: [shutil.rmtree(case), case.mkdir()], "neither a video nor a folder with photos"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_damage_is_named(case, damage, message):
    damage(case)
    with pytest.raises(InputError, match=message):
        load_capture(case)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content["frames"][2].update(fl_x=float("nan")), r"002\.png holds a NaN"),
        (lambda content: content["frames"][2].pop("transform_matrix"), "lacks 'transform_matrix'"),
        (lambda content: content["frames"][2].update(transform_matrix=np.diag([1, 1, -1, 1]).tolist()), "mirrored"),
        (lambda content: content.update(camera_model="EQUIRECTANGULAR"), "EQUIRECTANGULAR"),
        (lambda content: content.update(frames=content["frames"][:2]), "2 usable photos"),
        (lambda content: content.update(frames=content["frames"] * MOST_PHOTOS), "the limit is"),
    ],
)
def test_faults_of_a_transforms_file_are_named(views, tmp_path, damage, message):
    case = write_format(views, "transforms", tmp_path / "case")
    edit_json(case / "transforms.json", damage)
    with pytest.raises(InputError, match=rf"transforms\.json.*{message}"):
        read(case)


def test_a_middlebury_file_as_windows_saves_it(views, tmp_path):
    file = write_format(views, "middlebury", tmp_path / "case") / "case_par.txt"
    text = file.read_text()
    file.write_bytes(text.replace(" ", "\t").replace("\n", " \r\n\r\n").encode("utf-8-sig"))
    assert cameras_of(read(file.parent)).centres == pytest.approx(cameras_of(views).centres)
    file.write_text(text.rsplit(maxsplit=1)[0])
    with pytest.raises(InputError, match="line 15 has 20 numbers"):
        read(file.parent)


@pytest.mark.parametrize(
    ("name", "end"),
    [("cameras.bin", -3), ("images.bin", 150), ("images.bin", -3), ("images.bin", 78)],
)
def test_a_cut_colmap_model_is_named(views, tmp_path, name, end):
    file = write_format(views, "colmap_binary", tmp_path / "case") / "sparse/0" / name
    file.write_bytes(file.read_bytes()[:end])
    with pytest.raises(InputError, match=f"sparse.*{name} is cut short"):
        read(tmp_path / "case")


def test_colmaps_workspace_does_not_hide_a_model_beside_it(views, tmp_path):
    case = write_format(views, "colmap_binary", tmp_path / "case")
    (case / "colmap").mkdir()
    assert cameras_of(read(case, format="colmap")).centres == pytest.approx(cameras_of(views).centres)


def test_a_numpy_header_left_open_is_named(views, tmp_path):
    file = write_format(views, "llff", tmp_path / "case") / "poses_bounds.npy"
    file.write_bytes(file.read_bytes().replace(b"}", b" ", 1))
    with pytest.raises(InputError, match=r"poses_bounds\.npy cannot be read"):
        read(file.parent)


def test_a_frames_mask_may_have_a_full_path_and_a_lost_one_is_named(scene, views, tmp_path, caplog):
    case, mask = write_format(views, "transforms", tmp_path / "case"), scene / "mask/000.png"

    def name_masks(content):
        content["frames"][0]["mask_path"], content["frames"][1]["mask_path"] = str(mask), "masks/001.png"

    edit_json(case / "transforms.json", name_masks)
    assert read_calibration(case, CaptureSettings(), tmp_path).named_masks == {case / "images/000.png": mask}
    assert "001.png are not there" in caplog.text
