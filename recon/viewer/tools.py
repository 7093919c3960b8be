"""The editing tools. Each adds its controls when it is made, and turns clicks and drags into settings."""

import math
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from trimesh import transform_points

from recon.errors import InputError
from recon.printing.edits import cutting_planes
from recon.printing.settings import MOST_SMOOTHING
from recon.printing.sizing import millimetres_per_unit
from recon.viewer.bench import OBJECT, Bench
from recon.viewer.drawing import BLUE, RED, add_lines
from recon.viewer.page import Vector, turn_of, wxyz
from recon.viewer.picking import Hit

TOOL = f"{OBJECT}/tool"  # what a tool draws goes under this, and is removed with it
UPRIGHT_TOOL = "/edit/tool"  # the same, for what does not turn with the object

_SAME_PLANE = np.cos(np.radians(5))


class Tool:
    hint = "Drag to turn the view. Pinch or scroll to zoom, and drag with two fingers or the right button to move."

    def __init__(self, bench: Bench) -> None:
        self.bench = bench

    def click(self, hit: Hit) -> None:
        """The hit is in the placement's frame."""


class Cut(Tool):
    hint = "Click the model or drag the handles to place the plane. What is on its red side goes."

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        size, scene = bench.size, bench.scene
        self._plane = scene.add_transform_controls(f"{TOOL}/plane", 0.3 * size, depth_test=False, line_width=4)
        self._plane.position = bench.placement.middle
        side = (1.3 * size, 1.3 * size, 0.15 * size)
        scene.add_box(f"{TOOL}/plane/side", RED, side, opacity=0.25, position=(0, 0, side[2] / 2))
        self._face(np.array([0, 0, 1]))
        for names, axis in ((("Bottom", "Top"), 2), (("Left", "Right"), 0), (("Front", "Back"), 1)):
            outward = zip(names, (-np.eye(3)[axis], np.eye(3)[axis]), strict=True)
            bench.add_buttons("Remove" * (axis == 2), {name: partial(self._face, way) for name, way in outward})
        bench.add_button("Cut here", self._cut)

    def click(self, hit: Hit) -> None:
        self._plane.position = hit.point

    def _face(self, outward: Vector) -> None:
        turn = Rotation.align_vectors(outward, [0, 0, 1])[0].as_matrix()
        self._plane.wxyz = wxyz(self.bench.to_scene[:3, :3].T @ turn)

    def _cut(self) -> None:
        bench = self.bench
        normal = bench.world_direction(-turn_of(self._plane)[:, 2])
        offset = bench.world_lengths(-np.dot(normal, bench.world_points(self._plane.position)))
        bench.change(cuts=(*bench.settings.cuts, normal + offset))


class EraseLump(Tool):
    hint = "Click the middle of a lump or a dent. The surface within the ball gives way to a smooth patch."

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._percent = bench.gui.add_slider("Ball's width, %", 1, 60, 1, 12, marks=(), hint="of the longest side")
        self._ball = bench.scene.add_icosphere(f"{TOOL}/ball", 0.5, RED, opacity=0.2, visible=False)
        self._ball.position = bench.placement.middle
        bench.watch(self._percent, lambda _: self._show_ball())

    def click(self, hit: Hit) -> None:
        bench, self._ball.position = self.bench, hit.point
        radius = bench.world_lengths(self._show_ball() / 2 * bench.world_unit)
        bench.change(erase_lumps=(*bench.settings.erase_lumps, bench.world_points(hit.point) + radius))

    def _show_ball(self) -> float:
        width = self._percent.value / 100 * self.bench.size
        self._ball.scale, self._ball.visible = width, True
        return width


class ErasePiece(Tool):
    hint = "Click a separate piece. Of those that are left, the largest is exported; the red ones are not."

    def click(self, hit: Hit) -> None:
        self.bench.change(erase_pieces=(*self.bench.settings.erase_pieces, self.bench.world_points(hit.point)))


class Smooth(Tool):
    hint = "Ripples shorter than this share of the longest side go. Cuts stay sharp."

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        slider = bench.gui.add_slider("Smoothing, %", 0.0, MOST_SMOOTHING, 0.5, bench.settings.smoothing)
        bench.watch(slider, lambda percent: bench.change(self, smoothing=float(percent)))


class LayFlat(Tool):
    hint = "Click the side that is to lie on the bed."

    def click(self, hit: Hit) -> None:
        bench, up = self.bench, -hit.side_normal()
        # A cut, and the side that stood on the table, have a normal that is known exactly.
        floor = [0, 0, 1, -bench.placement.lower[2]]
        for plane in np.r_[[floor], cutting_planes(bench.settings, bench.placement.from_world)]:
            if plane[:3] @ up > _SAME_PLANE and abs(plane[:3] @ hit.point + plane[3]) < 0.005 * bench.size:
                up = plane[:3]
        bench.change(up=bench.world_direction(up), front=None)


class Turn(Tool):
    hint = "Drag an arc to turn the model freely."

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._arcs = bench.scene.add_transform_controls(
            f"{UPRIGHT_TOOL}/arcs",
            0.6 * bench.size,
            disable_axes=True,
            disable_sliders=True,
            depth_test=False,
            line_width=5,
        )
        self._arcs.on_update(bench.handler(self._dragged))
        quarters = Rotation.from_rotvec(90 * np.eye(3), degrees=True).as_matrix()
        names = zip(("Forward", "Sideways", "Round"), quarters, strict=True)
        bench.add_buttons("By 90°", {name: partial(self._turn, quarter) for name, quarter in names})

    def _dragged(self, event: Any) -> None:
        turn = turn_of(self._arcs)
        self.bench.turned.wxyz = wxyz(turn @ self.bench.to_scene[:3, :3])
        if event.phase == "end":
            self._arcs.wxyz = (1.0, 0.0, 0.0, 0.0)
            self._turn(turn)

    def _turn(self, turn: Float[np.ndarray, "3 3"]) -> None:
        _, back, up = turn @ self.bench.to_scene[:3, :3]
        self.bench.change(up=self.bench.world_direction(up), front=self.bench.world_direction(-back))


class Measure(Tool):
    hint = "Click two points, and type how far apart they are on the real object."

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._distance: Any = bench.gui.add_number("Distance, mm", 100.0, step=0.1)
        bench.add_button("Set the true size", self._set)
        self._points: list[Vector] = []
        if bench.settings.measure is not None:
            ends = np.reshape(bench.settings.measure[:6], (2, 3))
            self._points = list(transform_points(ends, bench.placement.from_world))
            self._draw()

    def click(self, hit: Hit) -> None:
        self._points = [*self._points[: len(self._points) % 2], hit.point]
        self._draw()

    def _draw(self) -> None:
        bench, ends = self.bench, np.array(self._points)[[0, -1]]
        for number, end in enumerate(ends):
            bench.scene.add_icosphere(f"{TOOL}/end_{number}", 0.01 * bench.size, BLUE, position=end)
        add_lines(bench.scene, f"{TOOL}/line", ends[None], BLUE)
        if len(self._points) == 2 and (unit_mm := millimetres_per_unit(bench.workpiece.capture, bench.settings)):
            self._distance.value = round(math.dist(*ends) * bench.world_unit * unit_mm, 1)

    def _set(self) -> None:
        if len(self._points) < 2:
            raise InputError("Click two points on the model first.")
        measure = (*self.bench.world_points(np.array(self._points)), float(self._distance.value))
        self.bench.change(measure=measure, height_mm=None, length_mm=None, scale=None)
