"""From a mesh and an export's settings to a solid, keeping each stage for the next settings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import trimesh

from recon.capture.capture import Capture
from recon.mesh.mend import mend
from recon.mesh.triangles import Shell
from recon.printing.blank import Blank
from recon.printing.edits import Whole, carve, choose_pieces, cutting_planes, smooth, turning
from recon.printing.placement import Stance, place
from recon.printing.settings import ExportSettings
from recon.printing.sizing import Sizing
from recon.printing.solid import Solid, build_solid
from recon.printing.swatches import Swatches

Stage = TypeVar("Stage")


@dataclass
class Workpiece:
    """A mesh in the capture's world frame. Its stages are placing, closing, smoothing, carving and standing it up."""

    mesh: trimesh.Trimesh
    capture: Capture
    given_faces: int | None = None  # of a mesh that was edited elsewhere; those after them close its holes
    _latest: dict[str, tuple[object, Any]] = field(default_factory=dict)

    @classmethod
    def edited_elsewhere(cls, mesh: trimesh.Trimesh, capture: Capture) -> "Workpiece":
        """Its holes are closed, and all its surface is kept, seen or not."""
        mended, given_faces = mend(mesh)
        return cls(mended, capture, given_faces)

    @cached_property
    def placement(self) -> Stance:
        vertices, faces = np.asarray(self.mesh.vertices), np.asarray(self.mesh.faces)
        return place(vertices, faces, self.capture, is_edited=self.given_faces is not None)

    def fork(self) -> "Workpiece":
        """One that shares what is known so far, for other settings or another thread."""
        fork = replace(self, _latest={})
        fork.placement, fork._blank = self.placement, self._blank
        return fork

    def solid(self, settings: ExportSettings) -> Solid:
        if settings.edits or self.given_faces is not None:
            return self.edited_solid(settings)
        return self._stage("solid", settings, lambda: self._unedited_solid(settings))

    def edited_solid(self, settings: ExportSettings) -> Solid:
        """Made from `whole`, which is quick once that is known."""
        return self._stage("edited", settings, lambda: self._edited_solid(settings))

    def whole(self, grid_faces: int) -> Whole:
        return self._stage("whole", grid_faces, lambda: self._whole(grid_faces))

    def _stage(self, name: str, key: object, make: Callable[[], Stage]) -> Stage:
        if name not in self._latest or self._latest[name][0] != key:
            self._latest[name] = key, make()
        return self._latest[name][1]

    @cached_property
    def _blank(self) -> Blank:
        placement = self.placement
        shell = Shell(placement.vertices, np.asarray(self.mesh.faces))
        if self.given_faces is None:
            return Blank.as_seen(placement, shell)
        # Few faces may be large and flat, with sharp edges between them.
        return replace(Blank.as_given(shell), lower=placement.lower, upper=placement.upper, useful_faces=np.inf)

    def _unedited_solid(self, settings: ExportSettings) -> Solid:
        sizing = Sizing.of(self.capture, settings)
        return build_solid(self._blank, self.placement, sizing, settings, self.mesh)

    def _whole(self, grid_faces: int) -> Whole:
        body = self._blank.scanned(self._blank.spacing(grid_faces))
        scan, starts = body.scan, body.scan.points[body.kept]
        if self.given_faces is not None:
            body = replace(body, kept=body.kept & (scan.faces < self.given_faces))
        shell = body.surface(body.thickened(), scan.lattice, starts)
        return Whole(shell, scan.lattice, Swatches.of(self.mesh, scan, body.kept))

    def _edited_solid(self, settings: ExportSettings) -> Solid:
        sizing, motion = Sizing.of(self.capture, settings), turning(settings, self.placement)
        whole, key = self.whole(settings.grid_faces), (settings.grid_faces, settings.smoothing)
        smoothed = self._stage("smooth", key, lambda: smooth(whole, settings.smoothing))
        carving = key, settings.crop, settings.crop_turn, settings.cuts, settings.erase_lumps
        carved = self._stage(
            "carve", carving, lambda: carve(smoothed, whole.lattice, settings, self.placement.from_world)
        )
        from_world = motion @ self.placement.from_world
        chosen, dropped = choose_pieces(carved.moved(motion), settings, from_world)
        placement = self.placement.moved(motion, chosen.vertices)
        if settings.up is not None:
            placement = replace(placement, up=np.array([0.0, 0, 1]))
        blank = Blank.as_given(chosen, cutting_planes(settings, from_world))
        solid = build_solid(blank, placement, sizing, settings, whole.swatches.moved(motion))
        return replace(solid, dropped=solid.dropped.joined(dropped))
