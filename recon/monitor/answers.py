"""Whether a scan is good, how big it is and which file to print, as the terminal and the report both say it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from trimesh import transform_points

from recon.exporting.report import ExportReport
from recon.geometry.vectors import Points
from recon.monitor.verdict import FEWEST_STEPS, Verdict
from recon.printing.placement import Stance
from recon.printing.upright_box import UprightBox

_MARGIN = 0.02  # of the placement's box, which was measured on a coarser mesh


def size_facts(
    world_vertices: Points, placement: Stance | None, printed: ExportReport | None, millimetres: float | None
) -> dict[str, Any]:
    """Returns the sizes in summary.json. `millimetres` are those in a unit of the world frame, where known."""
    size = None if placement is None else _size_of_mesh(world_vertices, placement)
    if printed and printed.printing and not printed.edits:
        # A print has a flat base and a closed back. Its size is the one that a slicer will show.
        scale, pedestal = printed.scale, printed.printing.pedestal_mm
        length, width, height = (side / scale for side in printed.size_mm)
        size = [*size[:2], height - pedestal / scale] if size and pedestal else [length, width, height]
    return {
        "size": size,
        "size_mm": [side * millimetres for side in size] if size and millimetres else None,
        "print_size_mm": printed and printed.size_mm,
    }


def _size_of_mesh(world_vertices: Points, placement: Stance) -> list[float]:
    """Measures what cameras saw above the table, in the world's units."""
    margin = _MARGIN * (placement.upper - placement.lower).max()
    vertices = transform_points(world_vertices, placement.from_world)
    inside = (vertices >= placement.lower - [margin, margin, 0]) & (vertices <= placement.upper + margin)
    points = vertices[inside.all(axis=1)]
    box = UprightBox.around(points)._replace(height=points[:, 2].max() - placement.lower[2])
    return [float(side / np.linalg.norm(placement.from_world[0, :3])) for side in box.size]


@dataclass(frozen=True)
class Answers:
    state: Literal["good", "doubtful", "cut short", "failed"] | None  # None for a run that version 0.1.0 did not judge
    size_mm: list[float] | None  # the object's; None where the scale is unknown, or the mesh is not the object
    print_size_mm: list[float] | None  # None unless there is a print.3mf that is worth printing

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> "Answers":
        verdict = Verdict.in_summary(summary)
        if verdict is None or verdict.grade == "failed":
            return cls(None if verdict is None else "failed", None, None)
        if summary.get("cut_short") or verdict.cause == "few_steps" or summary["steps"] < FEWEST_STEPS:
            return cls("cut short", summary.get("size_mm"), None)
        return cls(verdict.grade, summary.get("size_mm"), summary.get("print_size_mm"))
