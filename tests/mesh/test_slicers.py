"""The demo's surface, exported and handed to the programs that users print with."""

import re
import shutil
import subprocess

import numpy as np
import pytest
import trimesh

from recon.mesh.export import export
from recon.mesh.settings import ExportSettings
from recon.scenes.catalogue import SCENES
from recon.scenes.rig import bounding_sphere
from recon.scenes.surface import object_surface

FILES = {"solid.stl": {}, "hollow.stl": {"hollow_mm": 2}, "light.3mf": {"max_faces": 10_000, "pedestal_mm": 2}}
STLS = [name for name in FILES if name.endswith(".stl")]


def needs(program):
    return pytest.mark.skipif(shutil.which(program) is None, reason=f"{program} is not installed")


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True, errors="replace").stdout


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
    statistics = run("admesh", folder / name).partition("Processing Statistics")[2]
    counts = {key.strip(): int(count) for key, count in re.findall(r"^([A-Za-z ]+):\s+(\d+)", statistics, re.MULTILINE)}
    assert counts.pop("Number of parts") == 1
    assert "Normals fixed" in counts and not any(counts.values())


@needs("prusa-slicer")
@pytest.mark.parametrize("name", FILES)
def test_prusa_slicer_repairs_nothing_and_slices(folder, tmp_path, name):
    slicer = ["prusa-slicer", "--datadir", tmp_path]
    facts = dict(re.findall(r"^(\w+) =\s+(\S+)", run(*slicer, "--info", folder / name), re.MULTILINE))
    assert (facts["manifold"], facts["number_of_parts"]) == ("yes", "1")
    assert not facts.keys() & {"open_edges", "degenerate_facets", "edges_fixed", "facets_removed", "facets_reversed"}
    assert float(facts["size_z"]) == pytest.approx(30, abs=1e-3)
    run(*slicer, "--export-gcode", "--output", tmp_path / "print.gcode", folder / name)
    layers = np.array(re.findall(r"^;Z:(\S+)", (tmp_path / "print.gcode").read_text(), re.MULTILINE), float)
    assert layers.max() == pytest.approx(30, abs=0.5)
