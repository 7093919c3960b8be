"""Edits against shapes whose results are known in closed form."""

from dataclasses import replace

import lib3mf
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from recon.errors import InputError
from recon.exporting.export import export_workpiece
from recon.exporting.layout import Layout
from recon.mesh.holes import close_holes
from recon.mesh.mend import read_mesh
from recon.mesh.smooth import smoothed
from recon.mesh.triangles import Shell
from recon.printing.settings import ExportSettings
from recon.printing.workpiece import Workpiece

SMALL = ExportSettings(grid_faces=15_000, pedestal_mm=0)
TILT = trimesh.transformations.compose_matrix([0.01] * 3, angles=[2, 1, 0.5], translate=[4e4, 0, 1e3])


def length(points):
    return np.linalg.norm(points, axis=1)


def box(points, middle, sides):
    return (np.abs(points - middle) - np.divide(sides, 2)).max(axis=1)


@pytest.fixture(scope="module")
def capture(make_capture):
    return make_capture(range(0, 360, 60), (-10, 50), support=np.array([0, 0, 1, 0.4]))


@pytest.fixture(scope="module")
def arch_mesh(mesh_of):
    """60 long, 20 wide and 40 high, on a leg of 20 and one of 10, with a lump on top."""

    def distance(points):
        block = np.maximum(box(points, 0, [60, 20, 40]), -box(points, [5, 0, -10], [30, 30, 40]))
        return np.minimum(block, length(points - [-15, 0, 21]) - 3)

    return mesh_of(distance, 80)


@pytest.fixture(scope="module")
def arch(arch_mesh, capture):
    return Workpiece(arch_mesh, capture)


@pytest.fixture
def printed(tmp_path, read_print):
    """The sound print, back in the mesh's frame, and its report."""

    def run(workpiece, **edits):
        report = export_workpiece(workpiece, tmp_path / "model.stl", replace(SMALL, **edits))
        return read_print(tmp_path / "model.stl").apply_transform(np.linalg.inv(report.world_to_file)), report

    return run


def test_a_crop_keeps_what_is_in_its_box(arch, printed):
    mesh, report = printed(arch, crop=(-25, -5, -10, 0, 50, 15))
    assert mesh.bounds == pytest.approx(np.array([[-25, -5, -10], [0, 10, 15]]), abs=0.05)
    assert mesh.volume == pytest.approx(15 * (15 * 25 + 10 * 5), rel=0.04)
    assert report.size_mm == pytest.approx([25, 15, 25], abs=0.1) and report.edits == {
        "crop": (-25, -5, -10, 0, 50, 15)
    }


def test_edits_are_in_the_meshs_frame_however_that_lies(arch_mesh, capture, printed):
    tilted = replace(capture, to_world=TILT @ capture.to_world, millimetres_per_unit=None)
    middle, one, other = trimesh.transform_points([[-20, 0, 0], [0, 0, 0], [0, 0, 10]], TILT)
    turn, half = Rotation.from_matrix(100 * TILT[:3, :3]), np.array([0.08, 0.15, 0.15])
    crop = {"crop": (*(middle - half), *(middle + half)), "crop_turn": tuple(turn.as_rotvec(degrees=True))}
    workpiece = Workpiece(arch_mesh.copy().apply_transform(TILT), tilted)
    _, report = printed(workpiece, **crop, up=tuple(turn.apply([0, 1, 0])), measure=(*one, *other, 20))
    assert report.size_mm == pytest.approx([60, 32, 40], abs=0.3) and report.sizing == "true size"


def test_a_piece_that_a_cut_frees_is_dropped_with_a_warning_or_chosen(arch, printed):
    legs = ((0, 0, -1, 0),)
    mesh, report = printed(arch, cuts=legs)
    assert mesh.bounds[:, 0] == pytest.approx([-30, -10], abs=0.3)
    assert report.loose_share == pytest.approx(1 / 3, abs=0.02) and any("left out" in note for note in report.warnings)
    mesh, report = printed(arch, cuts=legs, erase_pieces=((-20, 0, -10), (0, 0, 45)))
    assert mesh.bounds[:, 0] == pytest.approx([20, 30], abs=0.3) and report.loose_share == 0
    assert printed(arch, cuts=legs, pedestal_mm=2)[1].loose_share == 0


def test_a_dropped_piece_does_not_set_the_base(arch, printed):
    # The slanted cut shortens the thick leg to -11, and leaves the thin one down to the table.
    mesh, report = printed(arch, cuts=((0, 0, -1, 9), (1, 0, 3, 43)))
    assert report.loose_share > 0.2 and mesh.bounds[0, 2] > -12 and report.printing.base_cm2 > 0


def test_a_lump_gives_way_to_a_flat_patch(arch, printed):
    assert printed(arch)[0].bounds[1, 2] == pytest.approx(24, abs=0.3)
    mesh, _ = printed(arch, erase_lumps=((-15, 0, 24, 7),))
    above = mesh.vertices[(length(mesh.vertices[:, :2] - [-15, 0]) < 7) & (mesh.vertices[:, 2] > 10)]
    assert above[:, 2] == pytest.approx(20, abs=0.1)


def test_up_and_front_turn_the_model(arch, printed):
    _, report = printed(arch, up=(-2, 0, 0), front=(0.3, 0, 1))
    assert np.array(report.world_to_file)[:3, :3] @ [[-1, 0], [0, 0], [0, 1]] == pytest.approx(
        np.array([[0, 0], [0, -1], [1, 0]]), abs=1e-9
    )
    assert report.size_mm[2] == pytest.approx(60, abs=0.3) and report.printing.base_cm2 == pytest.approx(7.5, rel=0.1)


@pytest.mark.parametrize(("edits", "side"), [({}, 0), ({"up": (1, 0, 0), "pedestal_mm": 3}, 2)])
def test_the_longest_side_is_met_lying_or_standing(arch, edits, side):
    asked = replace(SMALL, length_mm=90, **edits)
    size = Layout.for_printer(arch.solid(asked), asked).size_mm
    assert size[side] == pytest.approx(90) == max(size)


def test_a_3mf_lies_on_the_bed_and_square_to_it(arch, tmp_path):
    report = export_workpiece(arch, tmp_path / "model.3mf", replace(SMALL, up=(0.2, 0.1, 1)))
    model = lib3mf.get_wrapper().CreateModel()
    model.QueryReader("3mf").ReadFromFile(str(tmp_path / "model.3mf"))
    lower, upper = (np.array(end) for end in (model.GetOutbox().MinCoordinate, model.GetOutbox().MaxCoordinate))
    assert lower == pytest.approx([10, 10, 0]) and (upper - lower)[[1, 0, 2]] == pytest.approx(report.size_mm, abs=1e-3)
    assert trimesh.transform_points(arch.mesh.vertices, report.world_to_file)[:, 1].min() == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize(("wavelength", "kept"), [(0.5, 0), (1, 0.5), (3, 0.99)])
def test_smoothing_halves_a_wave_of_its_own_length(wavelength, kept):
    ball = trimesh.creation.icosphere(5, 4)
    waves = 0.01 * np.cos(2 * np.pi * 4 * np.arcsin(ball.vertices[:, 2] / 4) / (2 * wavelength))
    radii = length(smoothed(Shell(ball.vertices * (1 + waves[:, None] / 4), ball.faces), 2))
    assert (radii - 4) @ waves / (waves @ waves) == pytest.approx(kept, abs=0.08)
    assert radii.mean() == pytest.approx(4, abs=0.003)


def test_smoothing_keeps_the_base_flat_and_cuts_sharp(arch, printed):
    mesh, report = printed(arch, smoothing=15, cuts=((0, 1, 0, 5),))
    assert mesh.bounds[0, 1:] == pytest.approx([-5, -20], abs=0.03)
    assert (mesh.vertices @ [1, 1, 1]).max() < 60 - 2 and mesh.vertices[:, [0, 2]].sum(axis=1).max() < 50 - 1
    assert report.printing.base_cm2 > 3  # of 4.5, less the legs' rounded corners


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.floats(0.02, 0.9))
def test_any_holes_are_closed(seed, share):
    ball = trimesh.creation.icosphere(2)
    faces = ball.faces[np.random.default_rng(seed).random(len(ball.faces)) > share]
    closed = close_holes(Shell(ball.vertices, faces))
    edges = trimesh.geometry.faces_to_edges(closed.faces)
    assert sorted(edges.tolist()) == sorted(edges[:, ::-1].tolist()) and (closed.faces[: len(faces)] == faces).all()


@pytest.mark.parametrize("name", ["my édit.STL", "edit.obj", "edit.glb"])
def test_a_mesh_edited_elsewhere_is_closed_and_keeps_what_was_added(capture, printed, tmp_path, name):
    ball = trimesh.creation.icosphere(3, 20)
    faces = ball.faces[(ball.triangles_center[:, 0] < 15) & (np.arange(len(ball.faces)) % 50 > 0)][:, ::-1]
    faces[::7] = faces[::7, ::-1]
    plinth = trimesh.creation.box([30, 30, 15]).apply_translation([0, 0, -22.5])  # overlaps, and is under the table
    (trimesh.Trimesh(ball.vertices, faces) + plinth).export(tmp_path / name, name[-3:].lower())
    mesh, _ = printed(Workpiece.edited_elsewhere(read_mesh(tmp_path / name), capture))
    assert mesh.bounds == pytest.approx(np.array([[-20, -20, -30], [15.5, 20, 20]]), abs=1) and mesh.euler_number == 2
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * 20**3 + 13500 - 2 * np.pi * 25 * 55 / 3, rel=0.03)


def test_a_pipe_that_was_cut_open_gets_no_lid(capture, printed):
    pipe = trimesh.creation.annulus(12, 20, 40)
    walls = trimesh.Trimesh(pipe.vertices, pipe.faces[np.abs(pipe.face_normals[:, 2]) < 0.5])
    mesh, _ = printed(Workpiece.edited_elsewhere(walls, capture))
    assert mesh.euler_number == 0 and mesh.volume == pytest.approx(pipe.volume, rel=0.03)


def test_unusable_input_is_refused(capture, printed, tmp_path):
    files = {"suffix": "a.blend", "does not exist": "b.ply", "cannot be read": "c.ply", "no faces": "d.obj"}
    (tmp_path / "c.ply").write_text("ply, but no more")
    (tmp_path / "d.obj").write_text("v 0 0 0\n")
    for cause, name in files.items():
        with pytest.raises(InputError, match=cause):
            read_mesh(tmp_path / name)
    sheet = trimesh.Trimesh([[0, 0, 0], [20, 0, 0], [0, 20, 20]], [[0, 1, 2]])
    for cause, mesh in (("frame", trimesh.creation.box([900] * 3)), ("flat", sheet)):
        with pytest.raises(InputError, match=cause):
            printed(Workpiece.edited_elsewhere(mesh, capture))


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"crop": (0, 0, 0, 1, 1)}, "x0,y0,z0"),
        ({"crop": (0, 0, 0, 1, -1, 1)}, "lower corner first"),
        ({"crop": (100, 0, 0, 101, 1, 1)}, "leave nothing"),
        ({"crop_turn": (0, 0, 30)}, "Give that too"),
        ({"up": (0, 0, 0)}, "not zero"),
        ({"up": (0, float("nan"), 1)}, "export.up"),
        ({"front": (0, 0, 1)}, "level direction"),
        ({"cuts": ((0, 0, 1, 0),) * 101}, "up to 100"),
        ({"erase_lumps": ((0, 0, 0, 500),)}, "leave nothing"),
        ({"erase_pieces": ((0, 0, 20),)}, "leaves no piece"),
        ({"smoothing": 50}, "from 0 to 15"),
        ({"measure": (1, 1, 1, 1, 1, 1, 5)}, "different points"),
        ({"length_mm": 5, "height_mm": 5}, "Keep one"),
    ],
)
def test_an_impossible_edit_says_why(arch, edits, cause):
    with pytest.raises(InputError, match=cause):
        arch.solid(replace(SMALL, **edits))
