"""A case's maps of depth and normals, laid over the photos of its `Capture`."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from recon.capture.capture import Capture
from recon.capture.photos import in_parallel, same_shape, turned_size
from recon.capture.prior_files import DEPTH_FOLDERS, NORMAL_FOLDERS, PriorFiles, paired_files, read_depth, read_normals
from recon.capture.priors import Priors
from recon.capture.settings import CaptureSettings
from recon.errors import InputError
from recon.geometry.cameras import Cameras
from recon.geometry.depth_maps import looked_up, ray_steps
from recon.geometry.photo_camera import Camera
from recon.loading.depth_scale import with_depth_scale

log = logging.getLogger(__name__)

_MOST_CELLS, _MOST_CELLS_IN_ALL = 100_000, 6_000_000
_SENSOR_UNIT_MM = 1.0


def with_priors(capture: Capture, case: Path, named: PriorFiles | None, settings: CaptureSettings) -> Capture:
    """The maps are those that the camera file names, or else those in the case's folders."""
    if not settings.use_priors:
        return capture
    photos, named = [view.photo.path for view in capture.sources], named or PriorFiles()
    depth_files = named.depths or paired_files(case, DEPTH_FOLDERS, photos)
    normal_files = named.normals or paired_files(case, NORMAL_FOLDERS, photos)
    if not depth_files and not normal_files:
        return capture
    are_sensed: list[bool] = []

    def depth_of(path: Path) -> np.ndarray:
        values, is_sensed = read_depth(path)
        are_sensed.append(is_sensed)
        return values

    stride, cameras = _grid(capture)
    depths, _ = _laid(capture, cameras, depth_files, depth_of, "depth")
    normals, turns = _laid(capture, cameras, normal_files, read_normals, "normal")
    if depths is None and normals is None:
        return capture
    normals = None if normals is None else normals.astype(np.float16)
    capture = replace(capture, priors=Priors(stride, cameras.intrinsics, depths, normals, turns))
    unit_mm = settings.depth_unit_mm or named.depth_unit_mm or (_SENSOR_UNIT_MM if all(are_sensed) else None)
    return capture if depths is None else with_depth_scale(capture, unit_mm)


def _grid(capture: Capture) -> tuple[int, Cameras]:
    """The pixels between cells, and the cells' cameras."""
    size = capture.cameras.sizes.max(0)
    stride = math.ceil(math.sqrt(size.prod() / min(_MOST_CELLS, _MOST_CELLS_IN_ALL / len(capture))))
    intrinsics = np.diag([1 / stride, 1 / stride, 1]) @ capture.cameras.intrinsics
    return stride, replace(capture.cameras, intrinsics=intrinsics, sizes=np.tile(-(-size // stride), (len(capture), 1)))


def _laid(
    capture: Capture, cameras: Cameras, files: dict[Path, Path], read: Callable[[Path], np.ndarray], kind: str
) -> tuple[np.ndarray | None, np.ndarray]:
    """Every photo's map on its cells, and the quarter turns that each took. A faulty file is skipped."""
    turns, faults = np.zeros(len(capture), int), {}

    def lay(view: int) -> np.ndarray | None:
        source = capture.sources[view]
        if (path := files.get(source.photo.path)) is None:
            return None
        try:
            values = read(path)
            turns[view] = _turns(path, (values.shape[1], values.shape[0]), source.photo.size, source.photo.turns)
        except InputError as error:
            faults[view] = error
            return None
        lens = Camera(source.intrinsics, cameras.rotations[view], np.zeros(3), source.photo.size, source.distortion)
        return _resampled(np.rot90(values, turns[view]), lens, cameras, view)

    maps = in_parallel(lay, range(len(capture)))
    if faults:
        log.warning("Skipped %d of the %s maps. %s", len(faults), kind, faults[min(faults)])
    if not (known := [own for own in maps if own is not None]):
        return None, turns
    log.info("%d of the %d photos have a %s map.", len(known), len(maps), kind)
    return np.stack([np.full_like(known[0], np.nan) if own is None else own for own in maps]), turns


def _turns(path: Path, size: tuple[int, int], photo_size: tuple[int, int], photo_turns: int) -> int:
    """A map lies on the photo's stored pixels, as a sensor's does, unless only the upright photo has its shape."""
    for turns in (photo_turns, 0):
        if min(size) > 1 and same_shape(turned_size(size, turns), photo_size):
            return turns
    raise InputError(
        f"{path} is {size[0]}x{size[1]}, but its photo is {photo_size[0]}x{photo_size[1]}. Give it the photo's shape."
    )


def _resampled(values: np.ndarray, lens: Camera, cameras: Cameras, view: int) -> np.ndarray:
    """`values` cover the whole photo that `lens` took from the origin."""
    wanted = np.ceil(np.multiply(lens.size, cameras.intrinsics[view, 0, 0] / lens.intrinsics[0, 0])).astype(int)
    size = np.minimum(wanted, values.shape[1::-1])
    values = cv2.resize(np.ascontiguousarray(values), size, interpolation=cv2.INTER_AREA)
    pixels = (lens.project(ray_steps(cameras, view))[0] + 0.5) * (size / lens.size) - 0.5
    return looked_up(values, pixels)
