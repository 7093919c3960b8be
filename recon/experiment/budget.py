"""Fitting what follows training into a time budget.

Work is counted in faces: a trial mesh gives this machine's seconds a face, and every other stage has a price in them.
"""

import math
import time
from dataclasses import dataclass, replace

from recon.experiment.clock import Clock
from recon.mesh.settings import ExportSettings
from recon.training.meshing import MeshSettings, mesh_of
from recon.training.model import Model

_TRIAL_RESOLUTION, _LEAST_RESOLUTION = 160, 64
_MESH_SHARE, _PRINT_SHARE = 0.15, 0.2  # the most of the time left that each may take
_FIXED_FACES = 900_000  # the last validation, the report and the interpreter's exit
_FACES_A_WEIGHT = 0.03  # the last checkpoint
_PRINT_FACES_A_GRID_FACE, _PRINT_FACES_A_FACE = 3.0, 0.7
_MARGIN = 1.3


@dataclass(frozen=True)
class Plan:
    mesh: MeshSettings
    deadline: float = math.inf  # the `time.monotonic()` at which training ends
    print_seconds: float = 0.0  # the print is left out if less than this remains for it and the exit


def plan_finish(clock: Clock, model: Model, settings: MeshSettings, export: ExportSettings) -> Plan:
    """The mesh is coarser where it would take too much of the budget, unless its resolution was given."""
    if clock.budget == math.inf:
        return Plan(settings)
    mesh_of(model, MeshSettings(_LEAST_RESOLUTION))  # loads the kernels, which the trial must not count
    began = time.monotonic()
    trial_faces = len(mesh_of(model, MeshSettings(_TRIAL_RESOLUTION)).faces)
    trial, left = time.monotonic() - began, max(clock.left, 0)

    affordable = max(_LEAST_RESOLUTION, round(_TRIAL_RESOLUTION * math.sqrt(_MESH_SHARE * left / trial)))
    resolution = settings.resolution or min(settings.resolution_for(model), affordable)
    pace, faces = trial / trial_faces, trial_faces * (resolution / _TRIAL_RESOLUTION) ** 2
    weights = sum(table.numel() for table in model.parameters())
    needed = pace * (faces + _FIXED_FACES + _FACES_A_WEIGHT * weights)
    printing = pace * (_PRINT_FACES_A_GRID_FACE * export.quick().grid_faces + _PRINT_FACES_A_FACE * faces)
    reserve = _MARGIN * (needed + (printing if printing < _PRINT_SHARE * left else 0))
    return Plan(replace(settings, resolution=resolution), clock.began + clock.budget - reserve, printing)
