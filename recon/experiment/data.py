"""A finished run as data for other programs: its refined cameras, maps of each photo, and an oriented point cloud."""

import logging
from collections.abc import Callable, Collection
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
import torch
import trimesh

from recon.capture.capture import Capture
from recon.capture.listing import distinct_stems, some_of
from recon.config.confs import DATA_PARTS
from recon.errors import InputError
from recon.experiment.cases import Experiment
from recon.experiment.edits import is_as_written, note_written
from recon.experiment.matching import as_trained
from recon.exporting.camera_files import colmap_model, transforms_json
from recon.files import atomic_path, copy_file, write_bytes
from recon.geometry.photo_camera import Camera
from recon.mesh.ply import vertex_colours, write_ply
from recon.model.model import Model
from recon.model.pictures import photograph

log = logging.getLogger(__name__)

_POINTS_FILE = "points.ply"
_MOST_COLMAP_POINTS = 100_000


def write_data(
    experiment: Experiment, folder: Path, parts: Collection[str], device: torch.device, reduction: int = 1
) -> list[Path]:
    """Writes those of `DATA_PARTS`, and returns the files. Maps are `reduction` times smaller than the photos."""
    if not parts or not set(parts) <= set(DATA_PARTS):
        raise InputError(f"{list(parts)} cannot be written. Choose one or more of {', '.join(DATA_PARTS)}.")
    if not reduction >= 1:
        raise InputError(f"reduction is {reduction}. Give 1 or more.")
    _check_folder(experiment, folder)
    writers = _Data(experiment, folder, device).writers(parts, reduction)
    paths = [path for own in writers for path in own]
    if taken := [
        path for path in paths if path.exists() and not (path.is_file() and is_as_written(experiment.folder, path))
    ]:
        raise InputError(
            f"{folder} holds {some_of(path.relative_to(folder) for path in taken)}, which this run did not write, "
            "or which was edited since. Choose another folder."
        )
    log.info("Writing %d files to %s.", len(paths), folder)
    for own, write in writers.items():
        write()
        note_written(experiment.folder, *own)
    return paths


def _check_folder(experiment: Experiment, folder: Path) -> None:
    if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"{file} is a file. Cameras, maps and points go into a folder: name one.")
    if experiment.given is None and folder.resolve().is_relative_to(experiment.source().resolve()):
        raise InputError(f"{folder} is within the case, which is never written to. Choose a folder outside it.")
    if folder.resolve() == experiment.folder.root.resolve():
        raise InputError(f"{folder} is the run's own folder. Choose another, such as {folder / 'data'}.")


class _Data:
    def __init__(self, experiment: Experiment, folder: Path, device: torch.device) -> None:
        self.experiment, self.folder, self.device = experiment, folder, device

    @cached_property
    def model(self) -> Model:
        return self.experiment.folder.load(self.device).model

    @cached_property
    def capture(self) -> Capture:
        return as_trained(self.experiment.capture(with_photos=False), self.model)

    @cached_property
    def mesh(self) -> trimesh.Trimesh:
        return trimesh.load_mesh(self.experiment.folder.result(), process=False)

    @cached_property
    def cameras(self) -> list[Camera]:
        """Of the pixels as they are stored, since neither COLMAP nor nerfstudio obeys EXIF's orientation."""
        turns = [view.photo.turns for view in self.capture.sources] or [0] * len(self.capture)
        return [camera.turned(-own) for camera, own in zip(self.capture.photo_cameras(), turns, strict=True)]

    def writers(self, parts: Collection[str], reduction: int) -> dict[tuple[Path, ...], Callable[[], None]]:
        """By the files that each one writes."""
        contents: dict[Path, bytes] = {}
        writers: dict[tuple[Path, ...], Callable[[], None]] = {}
        if "points" in parts:
            writers[(self.folder / _POINTS_FILE,)] = partial(write_ply, self.mesh, self.folder / _POINTS_FILE, True)
        if "transforms" in parts:
            held_out = set(self.capture.names) - set(self.model.frame.names)
            points_file = _POINTS_FILE if "points" in parts else None
            contents[self.folder / "transforms.json"] = transforms_json(self.cameras, points_file, held_out)
        if "colmap" in parts:
            contents |= {self.folder / "sparse" / "0" / name: content for name, content in self._colmap().items()}
        if contents:
            writers |= {(path,): partial(write_bytes, path, content) for path, content in contents.items()}
            for name, view in zip(self.capture.names, self.capture.sources, strict=False):
                if view.photo.path.is_file():  # the frames of a video that `load_capture` read are gone
                    copy = self.folder / "images" / name
                    writers[(copy,)] = partial(copy_file, view.photo.path, copy)
        if "depth" in parts or "normals" in parts:
            for camera, stem in zip(self.cameras, distinct_stems(self.capture.names), strict=True):
                depth = self.folder / "depth" / f"{stem}.npy" if "depth" in parts else None
                normals = self.folder / "normal" / f"{stem}.png" if "normals" in parts else None
                write = partial(_write_maps, self.model, camera.resized(1 / reduction), depth, normals)
                writers[tuple(filter(None, (depth, normals)))] = write
        return writers

    def _colmap(self) -> dict[str, bytes]:
        """With some of the mesh's vertices, from which Gaussian splatting starts."""
        vertices, colours = np.asarray(self.mesh.vertices), vertex_colours(self.mesh)
        colours = np.full(vertices.shape, 128, np.uint8) if colours is None else colours
        chosen = np.random.default_rng(0).permutation(len(vertices))[:_MOST_COLMAP_POINTS]
        return colmap_model(self.cameras, vertices[chosen], colours[chosen])


def _write_maps(model: Model, camera: Camera, depth: Path | None, normals: Path | None) -> None:
    picture = photograph(model, camera)
    if depth:
        with atomic_path(depth) as temporary:
            np.save(temporary, picture.depth)
    if normals:
        opengl = picture.normals @ (camera.rotation.T * [1, -1, -1]).astype(np.float32)
        levels = np.rint((opengl.clip(-1, 1) + 1) * (65535 / 2)).astype(np.uint16) * (picture.depth[..., None] > 0)
        write_bytes(normals, cv2.imencode(".png", cv2.cvtColor(levels, cv2.COLOR_RGB2BGR))[1].tobytes())
