"""The crop box, with a handle on each side and a slider for each axis."""

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from trimesh import transform_points

from recon.mesh.triangles import bounds
from recon.printing.edits import crop_corners, crop_rotation
from recon.viewer.bench import Bench
from recon.viewer.drawing import BLUE, add_lines, box_edges
from recon.viewer.page import rounded, wxyz
from recon.viewer.tools import TOOL, Tool

_ROOM = 0.05  # round the object, as a share of its size
_SQUARE_DEGREES = 1.0  # a box that is this near to mesh.ply's axes takes them
_NAMES = ("Left to right", "Front to back", "Bottom to top")


class Crop(Tool):
    hint = "Drag the arrows or the sliders. What is outside the box goes."

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        placement, self._drags = bench.placement, 0
        self._rotation = crop_rotation(bench.settings) if bench.settings.crop else _upright_rotation(bench)
        # Its columns are the box's axes in the placement's frame. The box's ends are measured along them.
        self._axes = placement.from_world[:3, :3] * bench.world_unit @ self._rotation.as_matrix()
        near = placement.vertices[placement.vertices[:, 2] >= placement.lower[2] - _ROOM * bench.size]
        self._limits = np.array(bounds(near @ self._axes)) + np.array([[-_ROOM], [_ROOM]]) * bench.size
        self._ends = self._limits.copy()
        if bench.settings.crop:
            corners = transform_points(crop_corners(bench.settings).reshape(-1, 3), placement.from_world)
            self._ends = np.clip(bounds(corners @ self._axes), *self._limits)

        bench.scene.add_frame(f"{TOOL}/box", show_axes=False, wxyz=wxyz(self._axes))
        self._edges = add_lines(bench.scene, f"{TOOL}/box/edges", box_edges(self._ends), BLUE)
        self._handles = {(end, axis): self._add_handle(end, axis) for end in range(2) for axis in range(3)}
        names = np.abs(bench.to_scene[:3, :3] @ self._axes).argmax(axis=0)
        self._sliders: list[Any] = [
            bench.gui.add_multi_slider(_NAMES[name], 0.0, 100.0, 0.5, (0.0, 100.0)) for name in names
        ]
        for axis, slider in enumerate(self._sliders):
            bench.watch(slider, partial(self._slid, axis))
        self._draw()

    def _add_handle(self, end: int, axis: int) -> Any:
        outward = Rotation.align_vectors((2 * end - 1) * np.eye(3)[axis], [0, 0, 1])[0]
        handle = self.bench.scene.add_transform_controls(
            f"{TOOL}/box/handle_{end}_{axis}",
            0.18 * self.bench.size,
            line_width=6,
            active_axes=(False, False, True),
            depth_test=False,
            wxyz=wxyz(outward.as_matrix()),
        )
        handle.on_update(self.bench.handler(partial(self._dragged, end, axis)))
        return handle

    def _dragged(self, end: int, axis: int, event: Any) -> None:
        self._drags += event.phase == "start"
        self._ends[end, axis] = np.clip(event.target.position[axis], *self._limits[:, axis])
        self._crop(axis, held=None if event.phase == "end" else event.target)

    def _slid(self, axis: int, percents: tuple[float, float]) -> None:
        self._ends[:, axis] = np.interp(percents, (0, 100), self._limits[:, axis])
        self._crop(axis, held=self._sliders[axis])

    def _crop(self, axis: int, held: Any) -> None:
        bench, self._ends[1, axis] = self.bench, max(self._ends[1, axis], self._ends[0, axis] + 0.005 * self.bench.size)
        self._draw(held)
        middle = np.array(bench.world_points(self._axes @ self._ends.mean(axis=0)))
        half = (self._ends[1] - self._ends[0]) / 2 * bench.world_unit
        turn = rounded(self._rotation.as_rotvec(degrees=True), 100)
        crop = bench.world_lengths([middle - half, middle + half])
        bench.change((self, axis, self._drags), crop=crop, crop_turn=turn if any(turn) else None)

    def _draw(self, held: Any = None) -> None:
        """The control that the user holds is left to them."""
        self._edges.points = box_edges(self._ends)
        for (end, axis), handle in self._handles.items():
            if handle is not held:
                handle.position = np.where(np.arange(3) == axis, self._ends[end], self._ends.mean(axis=0))
        percents = 100 * (self._ends - self._limits[0]) / np.ptp(self._limits, axis=0)
        for slider, ends in zip(self._sliders, percents.round(1).T.tolist(), strict=True):
            if slider is not held:
                slider.value = tuple(ends)


def _upright_rotation(bench: Bench) -> Rotation:
    """The least turn of mesh.ply's axes that sets a box square with the object as it is shown."""
    shown = Rotation.from_matrix(bench.to_world[:3, :3] / bench.world_unit @ bench.to_scene[:3, :3].T)
    least = shown.reduce(right=Rotation.create_group("O"))
    return least if np.degrees(least.magnitude()) > _SQUARE_DEGREES else Rotation.identity()
