"""The demo's surface, exported and handed to the programs that users print with."""

import shutil

import pytest
import trimesh

from benchmarks.check_export import admesh_faults, slicer_faults, solid_faults
from recon.exporting.export import export
from recon.printing.settings import ExportSettings
from recon.scenes.catalogue import SCENES
from recon.scenes.rig import bounding_sphere
from recon.scenes.surface import object_surface

FILES = {"solid.stl": {}, "hollow.stl": {"hollow_mm": 2}, "light.3mf": {"max_faces": 10_000, "pedestal_mm": 2}}
STLS = [name for name in FILES if name.endswith(".stl")]


def needs(program):
    return pytest.mark.skipif(shutil.which(program) is None, reason=f"{program} is not installed")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, make_capture):
    folder, surface = tmp_path_factory.mktemp("prints"), object_surface(SCENES["demo"])
    centre, radius = bounding_sphere(surface.vertices)
    capture = make_capture(to_world=trimesh.transformations.scale_and_translate(1.1 * radius, centre))
    mesh = trimesh.Trimesh(surface.vertices, surface.faces, process=False)
    for name, settings in FILES.items():
        export(mesh, capture, folder / name, ExportSettings(height_mm=30, grid_faces=50_000, **settings))
    return folder


@pytest.mark.parametrize("name", STLS)
def test_the_file_is_one_sound_solid(folder, read_print, name):
    assert read_print(folder / name).extents[2] == pytest.approx(30)


@needs("admesh")
@pytest.mark.parametrize("name", STLS)
def test_admesh_repairs_nothing(folder, name):
    assert admesh_faults(folder / name) == []


@needs("prusa-slicer")
@pytest.mark.parametrize("name", FILES)
def test_prusa_slicer_repairs_nothing_and_slices(folder, name):
    assert slicer_faults(folder / name) == []


@pytest.mark.parametrize(
    "check",
    [
        solid_faults,
        pytest.param(admesh_faults, marks=needs("admesh")),
        pytest.param(slicer_faults, marks=needs("prusa-slicer")),
    ],
)
def test_each_check_notices_a_missing_face(tmp_path, check):
    cube = trimesh.creation.box(bounds=[[0] * 3, [5] * 3])
    cube.export(tmp_path / "whole.stl")
    trimesh.Trimesh(cube.vertices, cube.faces[:-1]).export(tmp_path / "holed.stl")
    assert not check(tmp_path / "whole.stl") and check(tmp_path / "holed.stl")


def test_solids_that_touch_at_a_corner_are_not_manifold(tmp_path):
    trimesh.util.concatenate([trimesh.creation.box(bounds=[[low] * 3, [low + 1] * 3]) for low in (0, 1)]).export(
        tmp_path / "pinched.stl"
    )
    assert solid_faults(tmp_path / "pinched.stl") == ["pinched vertices"]
