import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.formats import lay_sheet, views_of, write_format
from recon.capture.scale import with_measured_scale
from recon.capture.settings import CaptureSettings
from recon.errors import InputError
from recon.geometry.bounds import Sphere
from recon.loading.load import load_capture
from recon.placing.markers import write_marker_sheet
from recon.placing.placement import estimate_up
from recon.placing.subject import Surroundings
from recon.placing.support import find_support
from recon.placing.survey import Cloud
from recon.scenes.rig import directions, framing

SHARED = Path(__file__).parents[3] / "shared" / "data"


def world_support(capture):
    return capture.support @ np.linalg.inv(capture.to_world) * capture.to_world[0, 0]


@pytest.mark.parametrize("masked", [False, True])
def test_the_object_its_table_and_up_are_found(scene, views, vertices, tmp_path, masked):
    case = write_format(views, "middlebury", tmp_path / "case")
    if masked:
        shutil.copytree(scene / "mask", case / "masks")
    capture = load_capture(case)
    reach = np.linalg.norm(vertices - capture.to_world[:3, 3], axis=1).max() / capture.to_world[0, 0]
    assert (0.8 if masked else 0.55) < reach < 1
    assert world_support(capture)[:3] == pytest.approx([0, 0, 1], abs=0.01) and abs(world_support(capture)[3]) < 0.8
    assert capture.up == pytest.approx([0, 0, 1], abs=0.01) and capture.millimetres_per_unit is None


def test_each_finding_has_an_override(scene):
    settings = CaptureSettings(sphere=(1, 2, 60, 100), sphere_scale=1.2, support=(0, 0, 2, -10), up=(0, 3, 0))
    capture = load_capture(scene, replace(settings, millimetres_per_unit=25.4))
    assert capture.to_world[:3] == pytest.approx(np.c_[120 * np.eye(3), [1, 2, 60]])
    assert world_support(capture) == pytest.approx([0, 0, 1, -5]) and capture.up == pytest.approx([0, 1, 0])
    assert capture.millimetres_per_unit == 25.4
    assert load_capture(scene, CaptureSettings(find_support=False)).support is None


def test_a_measured_height_gives_the_units(scene, vertices):
    settings = CaptureSettings(up=(0, 0, 1), object_height_mm=3 * np.ptp(vertices[:, 2]))
    assert with_measured_scale(load_capture(scene, settings), vertices, settings).millimetres_per_unit == pytest.approx(
        3
    )


def test_the_placement_is_kept_until_the_input_changes(case, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in case.rglob("*")}
    load_capture(case, cache=tmp_path / "run")
    assert Image.open(tmp_path / "run/cameras.png").size == (1500, 500)
    stored = json.loads((tmp_path / "run/placement.json").read_text())
    stored["placement"]["millimetres_per_unit"] = 7
    (tmp_path / "run/placement.json").write_text(json.dumps(stored))
    assert load_capture(case, cache=tmp_path / "run").millimetres_per_unit == 7
    assert before == {path: path.stat().st_mtime_ns for path in case.rglob("*")}
    Image.open(case / "image/003.png").convert("L").save(case / "image/003.png")
    assert load_capture(case, cache=tmp_path / "run").millimetres_per_unit is None


def with_bounds(case, factor, shift=0):
    matrices = dict(np.load(case / "cameras_sphere.npz"))
    matrices["scale_mat_0"] = matrices["scale_mat_0"] @ Sphere(np.array([shift, 0, 0]), factor).to_world
    np.savez(case / "cameras_sphere.npz", **matrices)
    return matrices["scale_mat_0"]


@pytest.mark.finds_the_object
@pytest.mark.parametrize(("factor", "shift", "masked"), [(0.6, 0, True), (0.6, 0, False), (0.9, 0.4, True)])
def test_a_files_bounds_grow_where_they_cut_the_object(case, vertices, factor, shift, masked):
    with_bounds(case, factor, shift)
    to_world = load_capture(case, CaptureSettings(use_masks=masked, use_segmenter=False)).to_world
    assert 0.55 < np.linalg.norm(vertices - to_world[:3, 3], axis=1).max() / to_world[0, 0] < 1


def test_bounds_that_hold_the_object_or_were_set_on_purpose_stay(case):
    stated = with_bounds(case, 1)
    assert load_capture(case, CaptureSettings(use_masks=False)).to_world == pytest.approx(stated)
    assert load_capture(case, CaptureSettings(sphere_scale=0.6)).to_world[0, 0] == pytest.approx(0.6 * stated[0, 0])
    assert load_capture(case, CaptureSettings(sphere=(0, 0, 50, 40))).to_world[0, 0] == 40


def patch(lower, upper, count):
    return np.random.default_rng(count).uniform(lower, upper, (count, 3))


def support_among(*parts, bounds=None):
    centre = np.array([0, 0, 0.5])
    cameras = framing(centre, 2, 5 * directions(np.linspace(-130, -50, 9), np.linspace(20, 45, 9)), (400, 300))
    points = np.concatenate(parts)
    return find_support(Surroundings.of(cameras, Cloud(points, np.ones(len(points)), None), centre), bounds)


@pytest.mark.parametrize("bounds", [None, Sphere(np.array([0, 0, 0.5]), 2)])
def test_a_buildings_wall_is_no_support_but_its_ground_is(bounds):
    wall, roof = patch((-1, 0, 0), (1, 0, 1.2), 3000), patch((-1, 0, 1.2), (1, 1, 1.2), 900)
    porch = patch((-0.2, -0.4, 0.4), (0.2, 0, 0.7), 300)
    assert support_among(wall, roof, porch, bounds=bounds) is None
    found = support_among(wall, roof, porch, patch((-3, -3, 0), (3, 0, 0), 400), bounds=bounds)
    assert found.plane == pytest.approx([0, 0, 1, 0], abs=0.005)


def slab(radius, sides, count=1500):
    """A regular polygon's top, at Z = 0, and its sides."""
    turns, reach = np.random.default_rng(0).uniform((0, 0), (2 * np.pi, 1.3), (count, 2)).T
    edge = radius * np.cos(np.pi / sides) / np.cos(turns % (2 * np.pi / sides) - np.pi / sides)
    out = edge * np.sqrt(reach.clip(max=1))
    return np.column_stack([out * np.cos(turns), out * np.sin(turns), -0.25 * (reach - 1).clip(min=0)])


def test_a_statues_own_base_is_no_table_but_a_turntables_plate_and_a_mat_are():
    statue = patch((-0.2, -0.2, 0), (0.2, 0.2, 1.6), 2500), patch((-0.7, -0.1, 1), (0.7, 0.1, 1.2), 600)
    assert support_among(*statue, slab(0.9, 4)) is None and support_among(*statue, slab(0.5, 60)) is None
    for below in (slab(0.9, 60), slab(0.9, 4) * (1, 1, 0), slab(2.5, 4)):
        assert support_among(*statue, below).plane == pytest.approx([0, 0, 1, 0], abs=0.02)


def test_a_cloth_whose_folds_rise_round_the_object_does_not_cut_its_foot():
    centre, body = np.array([0, 0, 0.5]), patch((-0.3, -0.3, -0.08), (0.3, 0.3, 1.2), 3000)
    points = np.concatenate([body, patch((-2, -2, 0), (2, 2, 0), 900)])
    cameras = framing(centre, 2, 5 * directions(np.arange(9) * 40.0, np.full(9, 30)), (400, 300))
    scene = Surroundings.of(cameras, Cloud(points, np.ones(len(points)), np.arange(len(points)) < len(body)), centre)
    assert 0.08 < find_support(scene, Sphere(centre, 0.9)).plane[3] < 0.12


def test_up_on_a_wall_is_along_it():
    cameras = framing(np.zeros(3), 1, 5 * directions(np.linspace(-140, -40, 9), np.resize([-10, 5, 30], 9)), (400, 300))
    assert estimate_up(cameras, np.zeros(3), np.array([0, -1.0, 0, 1])) == pytest.approx([0, 0, 1], abs=0.02)


def test_a_turned_over_object_has_no_support(make_scene):
    capture = load_capture(make_scene(motion="turned_over", views=20, size=(160, 120)))
    assert capture.support is None and capture.up == pytest.approx([0, 0, 1], abs=0.05)


def test_the_marker_sheet_gives_the_scale(make_scene, tmp_path):
    scene = make_scene(views=8, size=(560, 420), elevations=(45, 60))
    views = [replace(view, centre=view.centre / 40) for view in views_of(scene)]
    case = write_format(views, "transforms", tmp_path / "case")
    shutil.rmtree(case / "images"), lay_sheet(scene, case / "images")
    capture = load_capture(case, CaptureSettings(marker_ruler_mm=97))
    assert capture.millimetres_per_unit == pytest.approx(40 * 0.97, rel=0.002)


def test_the_sheet_prints_at_its_true_size(tmp_path):
    write_marker_sheet(tmp_path / "sheet.pdf")
    width, height = (tmp_path / "sheet.pdf").read_bytes().split(b"/MediaBox")[1].split(b"]")[0].split()[-2:]
    assert np.array([float(width), float(height)]) / 72 * 25.4 == pytest.approx([210, 279])
    with pytest.raises(InputError, match="neither"):
        write_marker_sheet(tmp_path / "sheet.doc")


@pytest.mark.skipif(not (SHARED / "temple_ring").exists(), reason="needs the temple_ring case in ../shared/data")
def test_the_temple_stands_up_inside_its_bounds_though_its_photos_lie_sideways():
    capture = load_capture(SHARED / "temple_ring")
    box = np.array([[-0.023121, -0.038009, -0.091940], [0.078626, 0.121636, -0.017395]])  # from its README
    assert 0.6 < np.linalg.norm(box - capture.to_world[:3, 3], axis=1).max() / capture.to_world[0, 0] < 1
    assert capture.up[1] > 0.99
