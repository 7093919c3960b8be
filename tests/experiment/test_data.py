"""Renders, cameras and maps, on a phone's capture: in metres, stored sideways, distorted, with a depth sensor."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image, ImageOps
from scipy.spatial.transform import Rotation

import recon
from benchmarks.formats import views_of
from benchmarks.priors import cast
from benchmarks.tiny import CONF
from recon.capture.settings import CaptureSettings
from recon.capture.views import cameras_of
from recon.loading.splits import listed_paths

TURN = Rotation.from_rotvec([0.4, 0.2, -0.9]).as_matrix()
TO_WORLD = np.block([[TURN / 1000, np.array([[3], [-2], [1]])], [np.zeros(3), 1]])
VIEW = 4


def _through_the_lens(image, intrinsics, k1):
    seen = np.indices(image.shape[1::-1], np.float32).T
    ideal = cv2.undistortPoints(seen.reshape(-1, 1, 2), intrinsics, (k1, 0, 0, 0), P=intrinsics).reshape(seen.shape)
    return cv2.remap(image, ideal[..., 0], ideal[..., 1], cv2.INTER_LINEAR)


@pytest.fixture(scope="module")
def phone(tiny_case, tmp_path_factory):
    """The case, and each photo's true depth in metres, upright."""
    case, stored, frames, depths = tmp_path_factory.mktemp("phone"), np.load(tiny_case / "truth.npz"), [], []
    truth, views = trimesh.Trimesh(stored["vertices"], stored["faces"], process=False), views_of(tiny_case)
    (exif := Image.Exif())[0x0112] = 8
    for folder in ("images", "masks", "lidar"):
        (case / folder).mkdir()
    for number, view in enumerate(views):
        name, camera = view.photo.path.name, cameras_of([view])
        (focal, _, x), (_, _, y), _ = view.intrinsics
        k1 = 0.08 * (focal / 40) ** 2  # 3 pixels, at 40 from the middle
        layers = cv2.imread(str(view.photo.path))[..., ::-1], cv2.imread(str(tiny_case / "mask" / name), 0)
        photo, mask, depth = (
            _through_the_lens(layer, view.intrinsics, k1) for layer in (*layers, cast(camera, truth)[0].astype("f4"))
        )
        Image.fromarray(np.rot90(photo, -1)).save(case / "images" / name, exif=exif)
        Image.fromarray(mask).save(case / "masks" / name)
        Image.fromarray(np.rot90(depth, -1).round().astype(np.uint16)).save(case / "lidar" / f"{number}.png")
        (right, down, forward), centre = camera.transformed(TO_WORLD).rotations[0], TO_WORLD @ [*view.centre, 1]
        pose = np.column_stack([np.vstack([np.column_stack([-down, -right, -forward]), np.zeros(3)]), centre])
        frame = {"file_path": f"images/{name}", "depth_file_path": f"Lidar\\{number}.png", "k1": k1}
        frames.append(frame | {"fl_x": focal, "cx": 119.5 - y, "cy": x + 0.5, "transform_matrix": pose.tolist()})
        depths.append(np.where(cv2.erode(mask, np.ones((3, 3))) == 255, depth / 1000, np.nan))
    (case / "transforms.json").write_text(json.dumps({"w": 120, "h": 160, "frames": frames}))
    return case, depths


@pytest.fixture(scope="module")
def run(phone, tmp_path_factory):
    """Its photos are cropped and reduced, and one is held out."""
    settings = {"dataset.photo_megapixels": 0.01, "model.start_resolution": 40, "train.test_photos": [9]}
    return recon.reconstruct(phone[0], tmp_path_factory.mktemp("run"), conf=CONF, settings=settings, device="cpu")


def test_a_render_lies_on_the_original_photo(run, phone):
    picture, truth, camera = run.render(VIEW), phone[1][VIEW], run.cameras[VIEW]
    photo = np.asarray(ImageOps.exif_transpose(Image.open(phone[0] / "images" / camera.name))) / 255
    mask = np.asarray(Image.open(phone[0] / "masks" / camera.name)) > 127
    assert np.nanmedian(np.abs(picture.depth - truth) / truth) * camera.intrinsics[0, 0] < 1  # pixel widths
    assert ((picture.opacity > 0.5) != mask).sum() < 0.08 * mask.sum()
    assert np.abs(picture.colour - photo)[np.isfinite(truth)].mean() < 0.09
    assert not picture.depth[picture.opacity < 0.5].any()

    rows, columns = np.nonzero(np.isfinite(truth) & (picture.opacity > 0.99))
    gradients = run.gradient(camera.unproject(np.column_stack([columns, rows]), picture.depth[rows, columns]))
    assert (
        np.median(np.vecdot(gradients / np.linalg.norm(gradients, axis=1)[:, None], picture.normals[rows, columns]))
        > 0.99
    )


def test_attention_is_computed_once_for_a_whole_picture(run, monkeypatch):
    calls, attention = [], run.model.field.encoder.bands[0].attention
    monkeypatch.setattr("recon.model.pictures._CHUNK", 64)
    with attention.register_forward_hook(lambda *_: calls.append(1)):
        run.render(run.cameras[VIEW].resized(0.1))
    assert len(calls) == 1


def test_the_gradient_is_the_distances(run):
    vertices = run.mesh(resolution=24).vertices
    points, step = np.stack([vertices[:40], vertices[:40] + np.array([0.7, 0, 0.2])]), 1e-4
    slopes = [
        (run.distance(points + step * axis) - run.distance(points - step * axis)) / 2 / step for axis in np.eye(3)
    ]
    assert np.quantile(np.abs(run.gradient(points) - np.stack(slopes, -1)).max(2), 0.8, axis=1).max() < 0.03


def test_metric_depth_gives_the_true_size(run):
    assert run.summary["millimetres_per_unit"] == pytest.approx(1000, rel=0.003)


@pytest.mark.parametrize("view", [12, 1.5, "000.png"])
def test_a_photo_that_is_not_there_is_refused(run, view):
    with pytest.raises(recon.InputError, match="Give 0 to 11"):
        run.render(view)


def test_what_is_written_is_a_case_with_the_refined_cameras(run, phone, command, tmp_path):
    parts = "transforms", "colmap", "depth", "normals", "points"
    flags = "--case", phone[0], "--base_exp_dir", run.folder, "--mode", "export", "--output", "out", "--write", *parts
    assert command(*flags).status == 0
    cloud = trimesh.exchange.ply.load_ply((tmp_path / "out" / "points.ply").open("rb"))
    assert "faces" not in cloud and np.median(np.vecdot(run.gradient(cloud["vertices"]), cloud["vertex_normals"])) > 0.8
    refined = np.stack([camera.project(cloud["vertices"])[0] for camera in run.cameras])
    for kind in ("transforms", "colmap"):
        capture = recon.load_capture(tmp_path / "out", format=kind, check_cameras=False, use_priors=False)
        read = np.stack([camera.project(cloud["vertices"])[0] for camera in capture.photo_cameras()])
        assert np.abs(read - refined).max() < 1e-3
    given = recon.load_capture(phone[0], check_cameras=False, use_priors=False).photo_cameras()
    assert np.abs(given[VIEW].project(cloud["vertices"])[0] - refined[VIEW]).max() > 3e-3

    listed = [listed_paths(tmp_path / "out", CaptureSettings(), split) for split in ("train", "test")]
    assert len(listed[0]) == 11 and listed[1] == ["images/009.png"]

    picture, stem = run.render(VIEW), f"{VIEW:03d}"
    assert np.mean(np.abs(np.rot90(np.load(f"out/depth/{stem}.npy")) - picture.depth) < 1e-4) > 0.999
    normals = np.rot90(cv2.imread(f"out/normal/{stem}.png", cv2.IMREAD_UNCHANGED))[..., ::-1] / 65535 * 2 - 1
    axes = np.array(json.loads(Path("out/transforms.json").read_text())["frames"][VIEW]["transform_matrix"])[:3, :3]
    assert np.median(np.vecdot(normals @ axes.T, picture.normals)[picture.depth > 0]) > 0.999


def test_only_its_own_unedited_files_are_replaced(run, phone, tmp_path):
    for _ in range(2):
        (file,) = run.write(tmp_path, "points")
    file.write_text("mine")
    refused = {tmp_path: "edited since", file: "is a file", phone[0] / "out": "within the case", run.folder: "own"}
    for folder, said in refused.items():
        with pytest.raises(recon.InputError, match=said):
            run.write(folder, "points")
    assert file.read_text() == "mine"


def test_new_priors_are_new_input_but_not_to_a_run_from_before_they_were_read(tiny_case, run_folder, tmp_path):
    ((case := shutil.copytree(tiny_case, tmp_path / "case")) / "depth").mkdir()
    np.save(case / "depth" / "000.npy", np.ones((3, 4)))
    with pytest.raises(recon.InputError, match="trained on other"):
        recon.open_run(case, run_folder).render(0)
    conf = run_folder / "recording" / "config.conf"
    conf.write_text(conf.read_text().replace("dataset.use_priors = true\n", ""))
    assert len(recon.open_run(case, run_folder).cameras) == 12


def test_the_depth_maps_example(run, phone, tmp_path, monkeypatch):
    script = Path(__file__).parents[2] / "examples" / "depth_maps.py"
    monkeypatch.setattr(sys, "argv", ["", str(phone[0]), str(run.folder), str(tmp_path / "maps")])
    runpy.run_path(str(script))
    assert np.load(tmp_path / "maps" / "011.npy").shape == (60, 80)
    assert np.median(np.abs(run.distance(trimesh.load(tmp_path / "maps" / "cloud.ply").vertices))) < 1e-4  # metres
