import json
import zipfile
from contextlib import nullcontext
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from recon.errors import InputError
from recon.exporting.export import export
from recon.printing.settings import ExportSettings

SMALL = ExportSettings(grid_faces=30_000)


def length(points):
    return np.linalg.norm(points, axis=1)


def in_world(report, points):
    return trimesh.transform_points(points, np.linalg.inv(report.world_to_file))


@pytest.fixture
def printed(tmp_path, make_capture, read_print):
    def run(mesh, capture=None, **settings):
        report = export(mesh, capture or make_capture(), tmp_path / "my café.STL", replace(SMALL, **settings))
        return read_print(tmp_path / "my café.STL"), report

    return run


def test_a_dome_keeps_its_shape_and_is_measured_rightly(dome, printed, make_capture):
    mesh, report = printed(dome, make_capture(elevations=(-10, 50), support=np.array([0, 0, 1, 0.4])))
    world = in_world(report, mesh.vertices)
    assert np.abs(length(world) - 30)[world[:, 2] > -18].max() < 0.03
    assert report.size_mm == pytest.approx([60, 60, 50], abs=0.1)
    assert report.printing.volume_cm3 == pytest.approx(np.pi * 50**2 * (90 - 50) / 3e3, rel=0.005)
    assert report.printing.base_cm2 == pytest.approx(np.pi * 5, rel=0.06)
    assert report.seen_share > 0.97  # with its base it would be 3000 / 3500
    # The centre of mass is 25/12 mm above the ball's centre.
    assert report.printing.tipping_degrees == pytest.approx(np.degrees(np.arctan(500**0.5 / (20 + 25 / 12))), abs=1.5)
    assert report.printing.thin_share == report.printing.pedestal_mm == 0
    assert json.loads(report.to_json())["stands"] is True
    assert "true size" in report.to_text()


def test_overhangs_are_the_band_of_a_ball_below_45_degrees(mesh_of, printed, make_capture):
    ball = mesh_of(lambda points: length(points) - 30)
    _, report = printed(ball, make_capture(elevations=(-50, 40)))
    assert report.printing.overhang_share == pytest.approx((1 - 0.5**0.5) / 2, abs=0.015)
    assert report.printing.stands and any("supports" in note for note in report.warnings)


@pytest.mark.parametrize(
    ("settings", "units", "height"),
    [
        ({"height_mm": 80}, 1, pytest.approx(80, abs=1e-4)),
        ({"height_mm": 80, "pedestal_mm": 5, "max_faces": 2000}, None, pytest.approx(80, abs=1e-4)),
        ({"scale": 0.5}, 4, pytest.approx(100, rel=0.01)),
        ({}, None, pytest.approx(100, abs=1e-4)),
    ],
)
def test_sizes(dome, printed, make_capture, settings, units, height):
    mesh, _ = printed(dome, make_capture(millimetres_per_unit=units), **settings)
    assert mesh.extents[2] == height
    assert len(mesh.faces) <= settings.get("max_faces", 40_000)


def test_the_world_frame_makes_no_difference(dome, printed, make_capture):
    moved = trimesh.transformations.compose_matrix([0.001] * 3, angles=[2, 1, 0.5], translate=[4e6, 0, 1e5])
    capture = make_capture(millimetres_per_unit=1000, to_world=moved @ np.diag([50, 50, 50, 1]), up=None)
    _, report = printed(dome.copy().apply_transform(moved), capture)
    assert report.size_mm == pytest.approx([60, 60, 50], abs=0.5)


def test_the_table_voids_and_loose_bits_go(mesh_of, printed, make_capture):
    def scene(points):
        table = np.maximum(points[:, 2] + 20 + 0.2 * np.sin(points[:, :2]).sum(axis=1), length(points) - 49)
        return np.min([table, np.abs(length(points) - 18) - 12, length(points - [25, 25, 20]) - 3], axis=0)

    mesh, report = printed(mesh_of(scene), make_capture(support=np.array([0, 0, 1, 0.4])))
    assert report.size_mm == pytest.approx([60, 60, 49.5], abs=0.5)
    assert mesh.euler_number == 2


def test_an_unseen_back_becomes_smooth(mesh_of, printed, make_capture):
    def lumpy_behind(points):
        lumps = np.clip(points[:, 1] / 10 - 1, 0, 1) * 2 * np.sin(0.7 * points).sum(axis=1)
        return np.maximum(length(points) - 30 - lumps, -20 - points[:, 2])

    mesh, report = printed(mesh_of(lumpy_behind), make_capture(azimuths=(-20, 0, 20), elevations=(0, 20)))
    world = in_world(report, mesh.vertices)
    creases = world[mesh.face_adjacency_edges[:, 0]]
    behind = (creases[:, 1] > 10) & (creases[:, 2] > -17)
    assert np.degrees(np.quantile(mesh.face_adjacency_angles[behind], 0.99)) < 15
    assert np.abs(length(world) - 30)[(world[:, 1] < -15) & (world[:, 2] > -15)].max() < 0.03
    assert report.seen_share < 0.6


def test_an_object_on_a_wall_lies_on_its_back(mesh_of, printed, make_capture):
    relief = mesh_of(lambda points: np.maximum(np.minimum(length(points) - 30, -points[:, 1]), length(points) - 48))
    capture = make_capture(azimuths=range(-60, 61, 30), elevations=(-30, 0, 30), support=np.array([0, -1, 0, 0.0]))
    assert printed(relief, capture)[1].size_mm == pytest.approx([60, 60, 30], abs=0.3)


@pytest.mark.parametrize("wall", [2, 5])
def test_a_hollow_has_even_walls_and_two_drains(dome, printed, wall):
    mesh, report = printed(dome, hollow_mm=wall, grid_faces=50_000)
    world, drains = in_world(report, mesh.vertices), np.array(report.printing.drains_mm)
    depths = np.minimum(30 - length(world), mesh.vertices[:, 2])
    inner = (depths > 0.5) & (KDTree(drains[:, :2]).query(mesh.vertices[:, :2])[0] > 4)
    assert np.abs(depths[inner & (world[:, 2] > -5)] / wall - 1).max() < 0.1
    assert np.quantile(np.abs(depths[inner] / wall - 1), 0.9) < 0.1
    assert mesh.euler_number == 0
    assert drains[:, 2] == pytest.approx([0, 0], abs=1e-6)


def test_a_drain_does_not_cut_the_stem_under_a_ball(mesh_of, printed, make_capture):
    def lollipop(points):
        stem = np.maximum(length(points[:, :2]) - 1, np.abs(points[:, 2] + 15) - 15)
        foot = np.maximum(length(points[:, :2]) - 15, np.abs(points[:, 2] + 30) - 2)
        return np.min([length(points) - 15, stem, foot], axis=0)

    mesh, report = printed(mesh_of(lollipop), make_capture(elevations=(-20, 40)), hollow_mm=2, drain_mm=7)
    assert report.size_mm[2] == pytest.approx(47, abs=1) and mesh.euler_number == 0


def test_a_thin_fin_is_reported_and_can_be_thickened(mesh_of, printed):
    def finned(points):
        fin = np.maximum(np.abs(points[:, 0] + 0.3 * points[:, 1]) - 0.7, length(points) - 35)
        return np.maximum(np.minimum(length(points) - 20, fin), -10 - points[:, 2])

    mesh = mesh_of(finned)
    _, before = printed(mesh, min_wall_mm=3)
    _, after = printed(mesh, min_wall_mm=3, thicken=True)
    assert before.printing.thin_share > 0.3 and any("thinner" in note for note in before.warnings)
    assert after.printing.thin_share < 0.02  # its rounded rim
    still_thin = replace(after, printing=replace(after.printing, thin_share=0.1))
    assert "export.thicken" in before.to_text() and "export.thicken" not in still_thin.to_text()


def test_a_hollow_of_the_least_wall_is_not_called_thin(dome, printed):
    assert printed(dome, hollow_mm=3, min_wall_mm=3)[1].printing.thin_share < 0.01


def test_a_fin_thinner_than_the_grid_gets_no_holes(mesh_of, printed):
    sheet = trimesh.creation.box([0.05, 60, 40]).apply_transform(trimesh.transformations.euler_matrix(0, 0, 0.6))
    block = trimesh.creation.box([20, 20, 20]).apply_translation([0, 0, -11])
    mesh, report = printed(trimesh.boolean.union([sheet, block]))
    assert mesh.euler_number == 2 and report.size_mm[2] > 39


def test_a_pedestal_steadies_what_would_fall(mesh_of, printed, make_capture):
    def leaning(points):
        return np.maximum(length(points[:, :2] - points[:, 2:] * [0.6, 0]) - 6, np.abs(points[:, 2]) - 30)

    mesh, capture = mesh_of(leaning), make_capture(elevations=(-10, 40))
    bare, default, thick = (printed(mesh, capture, pedestal_mm=thickness)[1] for thickness in (0, None, 6))
    assert not bare.printing.stands and any("falls over" in note for note in bare.warnings)
    assert default.printing.stands and "pedestal 2 mm thick" in default.to_text()
    assert thick.size_mm[2] - bare.size_mm[2] == pytest.approx(6, abs=0.4)


def test_a_3mf_has_millimetres_and_colours(dome, make_capture, tmp_path):
    export(dome, make_capture(), tmp_path / "bed & café.3mf", SMALL)
    model = ElementTree.fromstring(zipfile.ZipFile(tmp_path / "bed & café.3mf").read("3D/3dmodel.model"))
    assert model.find(".//{*}object").get("name") == "bed & café"
    assert model.get("unit") == "millimeter"
    palette = [colour.get("color") for colour in model.iterfind(".//{*}color")]
    heights = [float(vertex.get("z")) for vertex in model.iterfind(".//{*}vertex")]
    shades = [
        (heights[int(face.get("v1"))], palette[int(face.get("p1", 0))]) for face in model.iterfind(".//{*}triangle")
    ]
    assert {shade for height, shade in shades if height > 25} == {"#CA0202FF"}
    assert {shade for height, shade in shades if 8 < height < 15} == {"#0202CAFF"}


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("model.step", {}, "suffix"),
        ("model.stl", {"hollow_mm": 40}, "no room"),
        ("model.stl", {"hollow_mm": 0.1}, "too thin"),
        ("model.stl", {"hollow_mm": 1, "height_mm": 5000}, "too fine"),
        ("model.glb", {"hollow_mm": 2}, "screens"),
        ("model.stl", {"height_mm": float("nan")}, "positive"),
        ("model.stl", {"height_mm": 10, "scale": 2}, "Keep one"),
        ("model.stl", {"height_mm": 10, "pedestal_mm": 9}, "pedestal"),
        ("model.stl", {"pedestal_mm": 1e6}, "pedestal"),
        ("model.stl", {"height_mm": 0.08}, "Give a height from"),
        ("model.stl", {"height_mm": 1e300}, "Give a height from"),
        ("model.stl", {"max_faces": 3}, "100 or more"),
        ("model.stl/inside.stl", {}, "cannot be written"),
    ],
)
def test_an_impossible_request_says_why_and_leaves_the_earlier_file(
    dome, make_capture, tmp_path, name, settings, cause
):
    earlier = tmp_path / name.partition("/")[0]
    earlier.write_text("earlier")
    with pytest.raises(InputError, match=cause):
        export(dome, make_capture(), tmp_path / name, replace(SMALL, **settings))
    assert list(tmp_path.iterdir()) == [earlier] and earlier.read_text() == "earlier"


def test_a_3mf_that_cannot_be_opened_is_a_message(dome, make_capture, tmp_path, monkeypatch):
    monkeypatch.setattr("recon.files.atomic_path", lambda path: nullcontext(tmp_path / "gone" / path.name))
    with pytest.raises(InputError, match="cannot be written"):
        export(dome, make_capture(), tmp_path / "model.3mf", SMALL)


def test_a_name_that_is_not_unicode_is_a_message(dome, make_capture, tmp_path):
    with pytest.raises(InputError, match="Rename"):
        export(dome, make_capture(), tmp_path / "caf\udce9.3mf", SMALL)


def test_unusable_meshes_are_refused(dome, make_capture, tmp_path):
    meshes = {
        "empty": trimesh.Trimesh(),
        "not closed": trimesh.Trimesh(dome.vertices, dome.faces[:-3000]),
        "see next to nothing": dome.copy().apply_translation([0, 0, 5000]),
        "inward": trimesh.Trimesh(dome.vertices, dome.faces[:, ::-1]),
    }
    for cause, mesh in meshes.items():
        with pytest.raises(InputError, match=cause):
            export(mesh, make_capture(), tmp_path / "model.stl", SMALL)
    with pytest.raises(InputError, match="units are unknown"):
        export(dome, make_capture(millimetres_per_unit=None), tmp_path / "model.stl", replace(SMALL, scale=2))
