"""Photos and videos without cameras."""

import os
import shutil
import sys

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image

from benchmarks.formats import views_of
from recon.capture.listing import list_photos
from recon.capture.settings import CaptureSettings
from recon.capture.video import extract_frames
from recon.capture.views import cameras_of
from recon.errors import InputError
from recon.loading.choose import read_calibration
from recon.loading.load import load_capture
from recon.posing import sfm
from recon.scenes.scene import Material
from recon.scenes.shapes import CARVING


def camera_error(found, scene):
    """The largest, as a share of the cameras' distance."""
    true = cameras_of(views_of(scene)).centres
    moved = trimesh.registration.procrustes(found, true, reflection=False)[1]
    return np.linalg.norm(moved - true, axis=1).max() / np.linalg.norm(true, axis=1).mean()


def write_video(path, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def test_photos_alone_are_posed_once_and_stood_upright(make_scene, tmp_path, monkeypatch):
    scene, exif = make_scene(views=18, size=(320, 240)), Image.Exif()
    photos = shutil.copytree(scene / "image", tmp_path / "my photos")
    exif[274] = 6
    for path in photos.iterdir():  # stored sideways, as phones do
        Image.open(path).rotate(90, expand=True).save(path, exif=exif)
    monkeypatch.delitem(sys.modules, "pycolmap", raising=False)  # which other tests use as a reference
    capture = load_capture(photos, cache=tmp_path / "run")
    assert camera_error(capture.cameras.centres, scene) < 0.01
    assert capture.up[2] > 0.99 and capture.support[2] > 0.99 and capture.images.shape[2] > capture.images.shape[1]
    assert "pycolmap" not in sys.modules
    monkeypatch.delattr(sfm, "_largest_model")
    assert np.array_equal(load_capture(photos, cache=tmp_path / "run").to_world, capture.to_world)


def test_poses_are_found_anew_once_the_masks_are_read_the_other_way(scene, tmp_path, monkeypatch):
    keys = []
    monkeypatch.setattr(sfm, "is_current", lambda _, key: not keys.append(key))
    for colour in ("auto", "white", "black"):
        with pytest.raises(InputError, match="COLMAP model"):
            read_calibration(scene, CaptureSettings(format="photos", mask_object=colour), tmp_path)
    assert keys[0] == keys[1] != keys[2]


def test_a_turntable_is_posed_in_the_objects_frame_without_masks(make_scene, tmp_path):
    scene = make_scene(motion="turntable", views=28, size=(280, 210), elevations=(20, 50))
    found = read_calibration(scene, CaptureSettings(format="photos", use_masks=False), tmp_path).views
    assert camera_error(cameras_of(found).centres, scene) < 0.02


def test_photos_that_share_nothing_are_refused(tmp_path):
    for index, noise in enumerate(np.random.default_rng(0).integers(0, 255, (5, 60, 80), np.uint8)):
        Image.fromarray(noise).save(tmp_path / f"{index}.jpg")
    with pytest.raises(InputError, match="Only 0 of the 5 photos"):
        load_capture(tmp_path)


def test_the_sharpest_frame_of_each_stretch_is_taken(scene, tmp_path):
    sharp = cv2.imread(str(scene / "image/000.png"))
    frames = [sharp if index in (2, 5, 14, 16) else cv2.blur(sharp, (7, 1)) for index in range(20)]
    chosen = extract_frames(write_video(tmp_path / "clip é.MP4", frames), 4, tmp_path / "run")
    assert [int(path.stem[-5:]) for path in chosen] == [2, 5, 14, 16]


def test_a_users_own_frames_are_not_deleted(scene, tmp_path):
    video = write_video(tmp_path / "clip.mp4", [cv2.imread(str(scene / "image/000.png"))] * 3)
    (tmp_path / "frames").mkdir()
    (own := tmp_path / "frames" / "frame_1.jpg").touch()
    with pytest.raises(InputError, match="would replace its frame_1"):
        extract_frames(video, 3, tmp_path)
    assert own.exists()


def test_a_videos_rotation_tag_is_applied(scene, tmp_path):
    frame = cv2.imread(str(scene / "image/000.png"))
    video = write_video(tmp_path / "clip.mp4", [frame] * 3)
    content = bytearray(video.read_bytes())
    matrix = content.rindex(b"tkhd") + 44  # the track's display matrix: a quarter turn clockwise
    content[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    video.write_bytes(content)
    upright = cv2.imread(str(extract_frames(video, 3, tmp_path / "run")[0]))
    assert np.abs(upright - np.rot90(frame, -1).astype(float)).mean() < 6


def test_a_cut_video_is_named(scene, tmp_path):
    video = write_video(tmp_path / "clip.mp4", [cv2.imread(str(path)) for path in (scene / "image").iterdir()])
    video.write_bytes(video.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"clip\.mp4 is not a whole"):
        load_capture(video)


def test_a_cover_picture_does_not_hide_the_photos_below(scene, tmp_path):
    photos = shutil.copytree(scene / "image", tmp_path / "100APPLE")
    shutil.copyfile(photos / "000.png", tmp_path / "cover.png")
    assert list_photos(tmp_path) == sorted(photos.iterdir())


def test_photos_and_videos_that_are_left_out_are_named(tmp_path, caplog):
    (tmp_path / "case/underside").mkdir(parents=True)
    for name in ("1.jpg", "2.jpg", "3.jpg", "underside/4.jpg", "high.mov", "low.mov"):
        (tmp_path / "case" / name).write_text(name)
    for kind, skipped in (("photos", "the images in underside"), ("video", "low.mov")):
        with pytest.raises(InputError, match="not a whole"):
            read_calibration(tmp_path / "case", CaptureSettings(format=kind), tmp_path / "run")
        assert f"Skipped {skipped}" in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep names in Unicode")
@pytest.mark.parametrize("suffix", [b".jpg", b".mp4"])
def test_names_that_are_not_unicode_are_refused(tmp_path, suffix, caplog):
    for index in range(3):
        (tmp_path / os.fsdecode(b"th\xe9%d%b" % (index, suffix))).touch()
    with pytest.raises(InputError, match=r"th\?0.*Rename it"):
        load_capture(tmp_path)
    assert not caplog.records


def test_an_object_that_was_turned_over_is_posed_by_itself_without_masks(make_scene, tmp_path, caplog):
    caplog.set_level("INFO")
    stone, changes = Material(grain=0.3, grain_mm=1.4, gloss=0), {"views": 36, "size": (400, 300), "resolution": 96}
    scene = make_scene(shape=CARVING, material=stone, motion="turned_over", elevations=(5, 40), **changes)
    found = read_calibration(scene, CaptureSettings(format="photos", use_masks=False), tmp_path).views
    assert camera_error(cameras_of(found).centres, scene) < 0.01 and "turned over" in caplog.text
