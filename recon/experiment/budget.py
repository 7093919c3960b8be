"""Fitting what follows training into a time budget. Small trials give this machine's speed at each kind of work."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from recon.config.settings import Settings
from recon.experiment.clock import Clock
from recon.geometry.cameras import Cameras
from recon.mesh.extract import extract_surface
from recon.model.meshing import MeshSettings, mesh_of
from recon.model.model import Model
from recon.model.pictures import draw
from recon.monitor.judging.colours import colour_rays

SCORED_VIEWS, CLOSE_UPS, REPORT_RESOLUTION = 4, 2, 192

_TRIAL_RESOLUTION, _LEAST_RESOLUTION, _TRIAL_SAMPLES, _LEAST_PIXELS = 128, 64, 3000, 64
_TRAINED_PIXELS, _FEWEST_PIXELS = 0.25, 200  # that are drawn for each ray of training, and in each picture
_MESH_SHARE, _PRINT_SHARE, _PICTURE_SHARE = 0.15, 0.2, 0.1  # the most of the time left that each may take
# Work that does not ask the field has a price in faces of a plain ball's mesh.
_FIXED_FACES = 3_400_000  # the verdict, the report's page and the interpreter's exit
_FACES_A_WEIGHT = 0.07  # the last checkpoint
_PRINT_FACES_A_GRID_FACE, _PRINT_FACES_A_FACE = 16, 2.5
_JUDGED_FACES_A_FACE = 1.5
_CLOSE_UP_PIXELS, _CLOSE_UP_SHARE = 250_000, 0.03  # the most that each has, and the most of the time left for all
_MARGIN = 1.15


@dataclass(frozen=True)
class Plan:
    mesh: MeshSettings
    reduction: int  # how many times smaller than the photos the validation images are
    deadline: float = math.inf  # the `time.monotonic()` at which training ends
    print_seconds: float = 0.0  # the print is left out if less than this remains
    close_up_pixels: float = 0.0  # in each of the report's pictures, which are at least as fine as the validation's


def _trial(work: Callable[[], int]) -> tuple[float, int]:
    """The seconds a unit of the work, and how many units it has."""
    began, units = time.monotonic(), work()
    return max(time.monotonic() - began, 1e-6) / units, units


def _ball_faces() -> int:
    return len(extract_surface(lambda at: np.linalg.norm(at, axis=1) - 0.9, [-1] * 3, [1] * 3, _TRIAL_RESOLUTION).faces)


def _after_few_steps(model: Model, cameras: Cameras, settings: Settings) -> tuple[Settings, int]:
    """A deep network's pictures and mesh would take far longer than a short trial of it, and show no more for it."""
    rays, mesh = (settings.train.end_iter or 0) * settings.train.batch_size, settings.mesh
    pixels = max(_TRAINED_PIXELS * rays / SCORED_VIEWS, _FEWEST_PIXELS)
    reduction = max(settings.train.validate_resolution_level, math.ceil(math.sqrt(cameras.sizes[0].prod() / pixels)))
    most = min(mesh.most_resolution, max(_LEAST_RESOLUTION, round(math.sqrt(rays))))
    return replace(settings, mesh=replace(mesh, most_resolution=most)), reduction


def plan_finish(clock: Clock, model: Model, cameras: Cameras, settings: Settings) -> Plan:
    """Pictures are coarser where they would take too much of the budget, and the mesh too unless its size is given."""
    reduction, renderer = settings.train.validate_resolution_level, model.settings.neus_renderer
    close_up_pixels = _CLOSE_UP_PIXELS if model.settings.is_light else 0.0
    if not model.settings.is_light and settings.train.end_iter is not None:
        settings, reduction = _after_few_steps(model, cameras, settings)
    if clock.budget == math.inf:
        return Plan(settings.mesh, reduction, close_up_pixels=close_up_pixels)
    camera = cameras.select([0])
    pixels = float(camera.sizes.prod())
    trial_pixels = max(_TRIAL_SAMPLES / (renderer.n_samples + renderer.n_importance), _LEAST_PIXELS)
    small = camera.resized(min(1, math.sqrt(trial_pixels / pixels)))
    draw(model, small.resized(0.25))  # loads the kernels, which the trials must not count
    face_pace, trial_faces = _trial(lambda: len(mesh_of(model, MeshSettings(_TRIAL_RESOLUTION)).faces))
    pixel_pace, _ = _trial(lambda: draw(model, small).opacity.size)
    plain_pace, _ = _trial(_ball_faces)

    left, faces_a_cell = max(clock.left, 0), trial_faces / _TRIAL_RESOLUTION**2
    affordable = max(_LEAST_RESOLUTION, round(math.sqrt(_MESH_SHARE * left / (face_pace * faces_a_cell))))
    resolution = settings.mesh.resolution or min(settings.mesh.resolution_for(model), affordable)
    # The search for the surface costs a coarser mesh, such as the last preview, nearly as much as the trial's.
    faces = max(faces_a_cell * resolution**2, trial_faces)
    report_faces = faces_a_cell * REPORT_RESOLUTION**2 * (resolution > REPORT_RESOLUTION)
    whole_pictures = pixel_pace * SCORED_VIEWS * pixels
    enough = math.sqrt(whole_pictures / max(_PICTURE_SHARE * left, pixel_pace * SCORED_VIEWS * trial_pixels))
    reduction = max(reduction, math.ceil(enough))
    # The object fills a close-up, so a pixel of one costs about two of a whole picture.
    close_up_pace = 2 * pixel_pace * CLOSE_UPS
    close_up_pixels = min(close_up_pixels, pixels / 2, _CLOSE_UP_SHARE * left / close_up_pace)
    needed = (
        face_pace * (faces + report_faces + trial_faces)
        + whole_pictures / reduction**2
        + close_up_pace * max(close_up_pixels, pixels / 2 / reduction**2)
        + pixel_pace * colour_rays(model)
        + plain_pace * _JUDGED_FACES_A_FACE * faces
        + plain_pace * (_FIXED_FACES + _FACES_A_WEIGHT * sum(weights.numel() for weights in model.parameters()))
    )
    printing = plain_pace * (
        _PRINT_FACES_A_GRID_FACE * settings.export.quick().grid_faces + _PRINT_FACES_A_FACE * faces
    )
    reserve = _MARGIN * (needed + (printing if printing < _PRINT_SHARE * left else 0))
    mesh = replace(settings.mesh, resolution=resolution)
    return Plan(mesh, reduction, clock.began + clock.budget - reserve, printing, close_up_pixels)
