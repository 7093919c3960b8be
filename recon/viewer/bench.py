"""What the editing tools share: the settings with their history, and the frames that the object is shown in."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import viser
from trimesh import transform_points

from recon.geometry.vectors import Points, unit
from recon.printing.edits import turning
from recon.printing.settings import ExportSettings, Numbers
from recon.printing.workpiece import Workpiece
from recon.viewer.history import History
from recon.viewer.page import Matrix, Page, Vector, rounded

OBJECT = "/edit/turned/object"  # its children are in the placement's frame, and turn with the object


class Bench(Page):
    def __init__(self, server: viser.ViserServer, workpiece: Workpiece, settings: ExportSettings) -> None:
        super().__init__(server, "/edit")
        self.workpiece, self.placement, self.history = workpiece, workpiece.placement, History(settings)
        self.size = float((self.placement.upper - self.placement.lower).max())
        self.to_world = np.linalg.inv(self.placement.from_world)
        self.world_unit = float(np.linalg.norm(self.to_world[:3, 0]))  # a unit of the placement's frame, in mesh.ply's
        self.turned = self.scene.add_frame("/edit/turned", show_axes=False)
        self.scene.add_frame(OBJECT, show_axes=False, position=-self.placement.middle)
        self.on_change: Callable[[], None] = lambda: None

    @property
    def settings(self) -> ExportSettings:
        return self.history.current

    @property
    def to_scene(self) -> Matrix:
        """From the placement's frame. The object turns about the scene's origin."""
        motion = turning(self.settings, self.placement)
        motion[:3, 3] -= self.placement.middle
        return motion

    def change(self, gesture: object = None, /, **values: Any) -> None:
        if (settings := replace(self.settings, **values)) != self.settings:
            turning(settings, self.placement)  # refuses a front that is no longer level
            self.history.change(settings, gesture)
            self.on_change()

    def world_points(self, points: Points | Vector) -> Numbers:
        return self.world_lengths(transform_points(np.atleast_2d(points), self.to_world))

    def world_lengths(self, lengths: Any) -> Numbers:
        """Rounds lengths that are in mesh.ply's units."""
        return rounded(lengths, self.size * self.world_unit)

    def world_direction(self, direction: Vector) -> Numbers:
        return rounded(unit(self.to_world[:3, :3] @ direction))
