"""Scoring a mesh as the conf's `evaluate` section asks."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.metrics.culling import cull_by_masks, largest_piece
from recon.metrics.dtu import dtu_scores, read_scan
from recon.metrics.error_mesh import write_error_mesh
from recon.metrics.geometry import Geometry, read_geometry
from recon.metrics.settings import EvaluationSettings
from recon.metrics.surface import MeshComparison

_log = logging.getLogger(__name__)


def evaluate_mesh(
    mesh_path: Path,
    settings: EvaluationSettings,
    case: Path | None = None,
    capture: Capture | None = None,
    error_mesh: Path | None = None,
) -> dict[str, Any]:
    """The scores of a mesh in the case's world frame, ready for JSON.

    `case` is the folder that gives the default reference and DTU scan. `capture` gives the cameras and masks for
    `seen_only` and `dtu_cull`. A PLY coloured by error is written to `error_mesh`.
    """
    mesh = read_geometry(mesh_path)
    if mesh.is_cloud:
        raise InputError(f"{mesh_path} holds no triangles. Give a mesh; a cloud can only be the reference.")
    mesh = replace(mesh, seen=None)
    if settings.dtu_dir:
        number = settings.dtu_scan or _scan_number(case)
        scan = read_scan(Path(settings.dtu_dir).expanduser(), number)
        mesh, culling = _culled(mesh, settings, capture)
        report = {"protocol": "dtu", "scan": number, "culling": culling, **dtu_scores(mesh, scan)}
        errors = scan.errors(mesh.vertices) if error_mesh else None
    else:
        path = Path(settings.reference).expanduser() if settings.reference else own_reference(case)
        if path is None:
            raise InputError(
                f"{case or 'The case'} has no truth.npz or reference.ply to score against. "
                "Set evaluate.reference to a mesh or a cloud, or evaluate.dtu_dir to DTU's ground truth."
            )
        comparison = _comparison(mesh, read_geometry(path), settings, capture)
        report = {"protocol": "surface", "reference": path.name, "seen_only": settings.seen_only, **comparison.scores()}
        errors = comparison.vertex_errors() if error_mesh else None
    if error_mesh and errors is not None:
        write_error_mesh(mesh, errors, 2 * settings.threshold_mm, error_mesh)
    return report


def own_reference(case: Path | None) -> Path | None:
    for name in ("truth.npz", "reference.ply"):
        if case is not None and (case / name).is_file():
            return case / name
    return None


def _comparison(
    mesh: Geometry, reference: Geometry, settings: EvaluationSettings, capture: Capture | None
) -> MeshComparison:
    if (size := reference.size * settings.unit_mm) < settings.cap_mm:
        _log.warning("The reference is only %.3g mm across. If its unit is not that, set evaluate.unit_mm.", size)
    to_mm, cameras = np.diag([settings.unit_mm] * 3 + [1]), None
    if settings.seen_only:
        if capture is None:
            raise InputError("evaluate.seen_only needs cameras. Give the case that the mesh was made from.")
        cameras = capture.cameras.transformed(to_mm @ capture.to_world)
    return MeshComparison(mesh.transformed(to_mm), reference.transformed(to_mm), settings, cameras)


def _scan_number(case: Path | None) -> int:
    if case is None or not (digits := re.search(r"\d+$", case.resolve().name)):
        raise InputError("The case's name does not end in the number of a DTU scan. Set evaluate.dtu_scan.")
    return int(digits[0])


def _culled(mesh: Geometry, settings: EvaluationSettings, capture: Capture | None) -> tuple[Geometry, str]:
    """The mesh to be scored, and in words what was removed."""
    steps = []
    if settings.dtu_cull and capture is not None and capture.masks is not None:
        cameras = capture.cameras.transformed(capture.to_world)
        mesh = cull_by_masks(mesh, cameras, capture.masks, settings.dtu_dilation_px)
        width, height = capture.cameras.sizes[0]
        steps.append(f"{len(capture)} masks of {width}x{height} dilated by {settings.dtu_dilation_px} px")
    elif settings.dtu_cull:
        _log.warning("There are no masks, so the mesh is not culled by them as it is for published DTU scores.")
    if not len(mesh.faces):
        raise InputError("The masks cull the whole mesh. Check that it is in the scan's world frame.")
    if settings.dtu_largest_piece:
        mesh = largest_piece(mesh)
        steps.append("largest piece only")
    return mesh, "; ".join(steps) or "none"
