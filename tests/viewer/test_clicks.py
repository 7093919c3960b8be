"""From a click to a point, a side or a pixel; and undo."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh

from recon.capture.views import View
from recon.errors import InputError
from recon.geometry.cameras import Cameras
from recon.geometry.lens import Distortion
from recon.geometry.vectors import unit
from recon.mesh.triangles import Shell
from recon.printing.settings import ExportSettings
from recon.viewer.history import History
from recon.viewer.page import Ray, paragraph
from recon.viewer.photos import Backdrop
from recon.viewer.picking import Hit


def test_a_ray_meets_the_nearest_face_ahead_of_it():
    cube = trimesh.creation.box([2, 2, 2])
    shell, way = Shell(cube.vertices, cube.faces), unit(np.array([1, 0.1, 0.05]))
    assert Hit.of(shell, Ray(np.array([-5.0, 0, 0]), way)).point == pytest.approx([-1, 0.4, 0.2], abs=1e-6)
    assert Hit.of(shell, Ray(np.zeros(3), way)).point == pytest.approx([1, 0.1, 0.05], abs=1e-6)
    assert Hit.of(shell, Ray(np.array([5.0, 0, 0]), way)) is None


def test_a_rough_side_has_its_own_normal_even_beside_an_edge():
    cube = trimesh.creation.box([2, 2, 2]).subdivide_to_size(0.05)
    rough = cube.vertices + np.random.default_rng(0).normal(0, 0.004, cube.vertices.shape)
    hit = Hit.of(Shell(rough, cube.faces), Ray(np.array([0.9, 0.3, 5]), np.array([0.0, 0, -1])))
    assert np.degrees(np.arccos(hit.side_normal()[2])) < 1  # a single face is off by 10°


def test_a_click_on_a_photo_gives_the_files_own_pixel():
    intrinsics, eye = np.array([[2000.0, 0, 1900], [0, 2000, 1450], [0, 0, 1]]), np.array([0.0, 0, -3])
    photo, lens = SimpleNamespace(path=Path("a.jpg"), size=(4000, 3000)), Distortion("OPENCV", (0.1, 0, 0, 0))
    capture = SimpleNamespace(cameras=Cameras(intrinsics[None], np.eye(3)[None], eye[None], np.array([[40, 30]])))
    backdrop = Backdrop.of(capture, 0, View(photo, intrinsics, np.eye(3), eye, lens))
    point, elsewhere = eye + backdrop.depth * np.array([0.4, -0.3, 1]), np.array([1.0, 2, -4])
    assert backdrop.hit(Ray(elsewhere, unit(point - elsewhere)))[1] == (1900 + 820, 1450 - 615)
    with pytest.raises(InputError, match="in the photo"):
        backdrop.hit(Ray(eye, unit(np.array([2.0, 0, 1]))))


def test_a_drag_is_undone_as_one_and_a_refused_edit_is_not_redone():
    first = ExportSettings()
    history = History(first)
    for percent in (1, 2, 3):
        history.change(replace(first, smoothing=percent), "drag")
    history.change(replace(history.current, up=(1, 0, 0)))
    history.withdraw()
    history.undo()
    assert history.current == first
    history.redo(), history.redo()
    assert history.current.edits == {"smoothing": 3}


def test_text_stays_text():
    assert "&lt;img src=x&gt; caf?</p>" in paragraph("<img src=x> caf\udce9")
