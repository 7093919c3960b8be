"""Depth and normals as input: good ones serve the start and the losses, and bad ones are found out."""

import json
import shutil
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from benchmarks.formats import views_of
from benchmarks.priors import cast, write_priors
from recon.capture.prior_files import DEPTH_FOLDERS, paired_files, read_depth, read_normals
from recon.capture.settings import CaptureSettings
from recon.capture.views import cameras_of
from recon.encoding.settings import EncoderSettings
from recon.geometry.depth_maps import ray_steps
from recon.loading.load import load_capture
from recon.loading.priors import with_priors
from recon.model.model import ModelSettings
from recon.stereo.depth import DepthMaps, estimate_depth
from recon.stereo.photos import prepare_photos
from recon.stereo.prior_check import checked_priors
from recon.stereo.prior_depth import prior_depth
from recon.stereo.prior_fit import scaled_and_shifted
from recon.stereo.start import starting_surface
from recon.training.begin import begin
from recon.training.objective import Objective
from recon.training.settings import TrainSettings
from recon.training.trainer import Trainer

CPU, UNSHAPED = torch.device("cpu"), TrainSettings(shaping_steps=0, batch_size=256)
HULL = ModelSettings(
    start="hull",
    start_resolution=40,
    encoder=EncoderSettings(kind="grid", resolutions=(24,), attention=False, peps=False),
)
SMALL = CaptureSettings(photo_megapixels=0.008, check_cameras=False)


@pytest.fixture(scope="module")
def bare(block_folder):
    return load_capture(block_folder, SMALL).select(range(0, 16, 2))


@pytest.fixture(scope="module")
def given(block_folder, bare, tmp_path_factory):
    """The block with priors of a kind."""

    @cache
    def case(kind):
        folder = shutil.copytree(block_folder, tmp_path_factory.mktemp(kind) / "case")
        write_priors(folder, block_folder / "truth.npz", kind, width=200)
        return folder

    return cache(lambda kind, **settings: with_priors(bare, case(kind), None, CaptureSettings(**settings)))


def start_of(capture, settings=HULL):
    return begin(capture, prepare_photos(capture, CPU), settings, UNSHAPED)


@pytest.fixture(scope="module")
def hull(bare):
    return start_of(bare)


@pytest.fixture(scope="module")
def stereo(bare, hull):
    """Depth maps, and the surface that they make."""
    depth = estimate_depth(bare, prepare_photos(bare, CPU), hull.rig, False, torch.Generator().manual_seed(0))
    return depth, starting_surface(bare, hull.rig.given(), depth, 40**3).surface


def test_depth_of_any_scale_opens_what_the_hull_hides(given, hull, error_of):
    assert error_of(start_of(given("wrong_scale"))) < 0.5 * error_of(hull)


def test_only_depth_of_one_scale_and_a_known_unit_gives_a_size(given, caplog):
    assert given("sensor").millimetres_per_unit == pytest.approx(1, rel=0.02)
    assert given("sensor", depth_unit_mm=2).millimetres_per_unit == pytest.approx(2, rel=0.02)
    assert given("monocular", depth_unit_mm=1000).millimetres_per_unit is None
    assert given("sensor", depth_unit_mm=1000).millimetres_per_unit is None and "give no size" in caplog.text
    assert given("sensor", use_priors=False).priors is None


def test_the_maps_are_read_alike_without_the_photos_pixels_as_for_an_export(given):
    maskless = replace(given("sensor"), masks=None)
    cells = replace(maskless, images=maskless.images[:, :0, :0]).prior_cells(0)
    assert cells.any() and np.array_equal(cells, maskless.prior_cells(0))


@pytest.mark.parametrize("kind", ["wrong_photo", "noise"])
def test_bad_maps_serve_neither_the_start_nor_the_depth_loss(given, stereo, kind, caplog):
    capture = given(kind)
    assert prior_depth(capture, capture.cameras, stereo[0]) is None and "left out of the start" in caplog.text
    bad, good = (checked_priors(given(own), stereo[1]) for own in (kind, "monocular"))
    print(
        bad.distance_weights.sum() / good.distance_weights.sum(),
        np.abs(bad.normals).mean() / np.abs(good.normals).mean(),
    )
    assert bad.distance_weights.sum() < 0.2 * good.distance_weights.sum()
    # A block's top has the same normal in the next photo.
    assert kind == "wrong_photo" or not bad.normals.any()


def test_a_few_wrong_maps_are_told_from_the_rest(given):
    good = given("sensor")
    depths = good.priors.depths.copy()
    depths[[1, 4]] = depths[[4, 1]]
    capture = replace(good, priors=replace(good.priors, depths=depths))
    kept = prior_depth(capture, capture.cameras, DepthMaps(torch.zeros(8, 1, 1, 3), 1)).planes.flatten(1).any(1)
    assert (~kept).nonzero()[:, 0].tolist() == [1, 4]


def test_the_normals_axes_are_found_and_a_flipped_map_is_dropped(given, hull):
    capture = given("normals")
    normals, expected = capture.priors.normals, checked_priors(capture, hull.field.start).normals
    assert expected.any((1, 2, 3)).all()
    in_world = np.einsum("vrci,vij->vrcj", normals * [1, -1, -1], capture.cameras.rotations)
    for stored in (-normals, normals * [-1, 1, -1], in_world):
        stored[3] *= -1
        found = checked_priors(
            replace(capture, priors=replace(capture.priors, normals=stored)), hull.field.start
        ).normals
        assert not found[3].any() and np.abs(np.delete(found - expected, 3, 0)).max() < 0.01


@pytest.mark.parametrize(("kind", "loss"), [("sensor", "depth"), ("normals", "normal")])
def test_each_loss_alone_brings_the_surface_to_its_prior(given, hull, kind, loss):
    alone = dict.fromkeys(("color_weight", "mask_weight", "patch_weight", "smooth_weight", "curvature_weight"), 0)
    settings = replace(UNSHAPED, **alone, **{f"{loss}_weight": 1})
    trainer = Trainer(Objective(deepcopy(hull), prepare_photos(given(kind), CPU), settings))
    costs = [float(trainer.advance(step / 30)[f"Loss/{loss}_loss"]) for step in range(30)]
    assert np.mean(costs[-3:]) < 0.9 * np.mean(costs[:3])


def test_from_a_sphere_the_priors_are_those_of_the_object(given, block_folder, stereo, monkeypatch):
    monkeypatch.setattr("recon.training.prior_pixels.estimate_depth", lambda *_: stereo[0])
    capture, stored = given("monocular"), np.load(block_folder / "truth.npz")
    model = start_of(capture, replace(HULL, start="sphere"))
    objective = Objective(model, prepare_photos(capture, CPU), UNSHAPED)
    batch = objective.pool.draw(4000, objective.generator)
    counts = (batch.views == 5) & (batch.priors.depth_weights > 0)
    vertices = trimesh.transform_points(stored["vertices"], np.linalg.inv(capture.to_world)) * 100
    camera = capture.cameras.select([5]).transformed(np.diag([100, 100, 100, 1]))
    depths, normals = cast(camera, trimesh.Trimesh(vertices, stored["faces"], process=False))
    at = tuple(batch.pixels[counts].long().numpy().T[::-1])
    distances = (depths * np.linalg.norm(ray_steps(camera, 0), axis=2))[at] / 100
    assert counts.sum() > 50 and np.median(np.abs(batch.priors.depth[counts].numpy() - distances)) < 0.01
    assert np.median(np.vecdot(batch.priors.normals[counts].numpy(), normals[at])) > 0.97


@pytest.mark.parametrize("stored", [lambda depth: 3 * depth - 20, lambda depth: 900 / depth + 4])
def test_a_scale_and_shift_are_found_among_outliers(stored):
    depths = np.random.default_rng(0).uniform(2, 4, (30, 30)).astype(np.float32)
    reference = np.where(np.arange(30) < 12, np.float32(2), depths)
    assert scaled_and_shifted(stored(depths), reference) == pytest.approx(depths, abs=0.005)


def test_sdfstudios_layout_gives_the_same_cameras_in_the_world(block_folder, bare, hull, tmp_path):
    stored, frames, to_box = np.load(block_folder / "truth.npz"), [], np.linalg.inv(bare.to_world)
    truth = trimesh.Trimesh(stored["vertices"], stored["faces"], process=False)
    for number, view in enumerate(views_of(block_folder)[::2]):
        names = {key: f"{number:06d}_{end}" for key, end in SDFSTUDIO_FILES.items()}
        shutil.copyfile(view.photo.path, tmp_path / names["rgb_path"])
        shutil.copyfile(block_folder / "mask" / view.photo.path.name, tmp_path / names["foreground_mask"])
        depths, normals = cast(cameras_of([view]), truth)
        np.save(tmp_path / names["mono_depth_path"], (depths - depths.min()) / np.ptp(depths))
        np.save(tmp_path / names["mono_normal_path"], (np.moveaxis(normals @ view.rotation.T, 2, 0) + 1) / 2)
        pose = np.column_stack([np.vstack([view.rotation.T, np.zeros(3)]), to_box @ [*view.centre, 1]])
        intrinsics = view.intrinsics + np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
        frames.append(names | {"camtoworld": pose.tolist(), "intrinsics": intrinsics.tolist()})
    meta = {"width": 200, "height": 150, "worldtogt": bare.to_world.tolist(), "frames": frames}
    (tmp_path / "meta_data.json").write_text(json.dumps(meta))
    capture = load_capture(tmp_path, SMALL)
    assert capture.cameras.projections == pytest.approx(bare.cameras.projections, abs=1e-3)
    assert np.array_equal(capture.masks, bare.masks) and not capture.priors.is_metric
    checked = checked_priors(capture, hull.field.start)
    assert checked.distance_weights.any((1, 2)).all() and checked.normals.any((1, 2, 3)).all()


SDFSTUDIO_FILES = {
    "rgb_path": "rgb.png",
    "foreground_mask": "foreground_mask.png",
    "mono_depth_path": "depth.npy",
    "mono_normal_path": "normal.npy",
}


def test_maps_pair_by_name_or_number_and_an_array_beats_its_preview(tmp_path):
    photos = [tmp_path / "images" / name for name in ("Thé 1.JPG", "Thé 2.JPG", "Thé 3.JPG")]
    for names in (["thé 1_depth.png", "thé 1_depth.npy", "Thé 3.JPG.png"], ["d01.png", "d01.npy", "d03.png"]):
        shutil.rmtree(tmp_path / "Depths", ignore_errors=True)
        (tmp_path / "Depths").mkdir()
        for name in names:
            (tmp_path / "Depths" / name).touch()
        paired = paired_files(tmp_path, DEPTH_FOLDERS, photos)
        assert {photo: path.name for photo, path in paired.items()} == {photos[0]: names[1], photos[2]: names[2]}


def test_unknown_values_are_nan_and_faulty_files_are_skipped_by_name(bare, tmp_path, caplog):
    (tmp_path / "depth").mkdir()
    np.save(good := tmp_path / "depth" / "002.npy", [[[0, np.inf, 2, 2], [2, 2, 2, 2], [2, 2, 2, 2]]])
    assert np.isnan(read_depth(good)[0]).sum() == 2
    Image.fromarray(np.array([[[0, 0, 0], [128, 128, 128], [128, 128, 255]]], np.uint8)).save(tmp_path / "n.png")
    assert read_normals(tmp_path / "n.png")[0, :, 2] == pytest.approx([np.nan, np.nan, 1], abs=1e-4, nan_ok=True)
    faults = {
        "cannot be read": lambda path: path.with_suffix(".npy").write_text("text"),
        "is coloured": Image.new("RGB", (4, 3), "red").save,
        "the photo's shape": Image.new("L", (30, 30), 9).save,
    }
    for said, write in faults.items():
        write(tmp_path / "depth" / "000.png")
        depths = with_priors(bare, tmp_path, None, CaptureSettings()).priors.depths
        assert said in caplog.text and np.isfinite(depths).any((1, 2)).nonzero()[0].tolist() == [1]
        (tmp_path / "depth" / "000.npy").unlink(missing_ok=True)
