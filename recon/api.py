"""The public Python API. Points, lengths and meshes are in the capture's own world frame."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh
from jaxtyping import Float
from numpy.typing import ArrayLike

from recon.capture.capture import Capture
from recon.capture.cases import find_case
from recon.capture.settings import CaptureSettings
from recon.config.confs import CONF_FLAGS, DEFAULT_CONF, find_conf, read_conf
from recon.config.settings import Request, entries_of, overlaid, settings_from
from recon.devices.choice import choose_device, use_threads
from recon.errors import InputError
from recon.experiment import compare
from recon.experiment.cases import Experiment
from recon.experiment.clock import Clock
from recon.experiment.data import write_data
from recon.experiment.evaluate import evaluate
from recon.experiment.export import export_run
from recon.experiment.matching import as_trained
from recon.experiment.train import Start, train
from recon.exporting.report import ExportReport
from recon.geometry.photo_camera import Camera
from recon.geometry.rig import Rays
from recon.loading import load
from recon.model.meshing import mesh_of
from recon.model.model import Model
from recon.model.pictures import Picture, photograph
from recon.model.queries import world_gradient
from recon.monitor.events import Event, Listener, Measured, Meshed, Validated
from recon.monitor.heard import hearing
from recon.monitor.verdict import Verdict
from recon.rendering.renderer import Rendering
from recon.rendering.samples import Guide, Samples
from recon.training.pixels import Batch

__all__ = [
    "Batch",
    "Camera",
    "Capture",
    "Event",
    "ExportReport",
    "Guide",
    "Measured",
    "Meshed",
    "Picture",
    "Rays",
    "Rendering",
    "Run",
    "Samples",
    "Validated",
    "Verdict",
    "compare_runs",
    "load_capture",
    "open_run",
    "reconstruct",
]

Case = str | Path | Capture


def _section(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{name}.{key}": value for key, value in values.items()}


def _points(points: ArrayLike) -> Float[np.ndarray, "*batch 3"]:
    array = np.asarray(points, float)
    if array.shape[-1:] != (3,) or not np.isfinite(array).all():
        raise InputError(f"The points have the shape {array.shape}. Give finite ones, with x, y, z on the last axis.")
    return array


@dataclass(frozen=True)
class Run:
    """A trained run in its folder. The keywords of a method are the keys of the conf section that it is named after."""

    _experiment: Experiment
    _device: torch.device

    @property
    def folder(self) -> Path:
        return self._experiment.folder.root

    @property
    def summary(self) -> dict[str, Any] | None:
        """summary.json, or None while the run is unfinished."""
        return self._experiment.folder.finished()

    @property
    def verdict(self) -> Verdict | None:
        """None while the run is unfinished, and for one that version 0.1.0 finished without a failure."""
        return Verdict.in_summary(self.summary or {})

    @cached_property
    def model(self) -> Model:
        """The newest checkpoint's, a `torch.nn.Module`."""
        return self._experiment.folder.load(self._device).model

    def distance(self, points: ArrayLike) -> Float[np.ndarray, "*batch"]:
        """The signed distance of points (..., 3), negative inside. It is exact only near the surface."""
        array = _points(points)
        return self.model.world_distance(array.reshape(-1, 3)).reshape(array.shape[:-1])

    def gradient(self, points: ArrayLike) -> Float[np.ndarray, "*batch 3"]:
        """The gradient of `distance` at points (..., 3). On the surface it is the outward normal, about 1 long."""
        array = _points(points)
        return world_gradient(self.model, array.reshape(-1, 3)).reshape(array.shape)

    @cached_property
    def cameras(self) -> tuple[Camera, ...]:
        """Each photo's, in the pose that training refined. A photo that was held out keeps its given pose."""
        return tuple(as_trained(self._experiment.capture(with_photos=False), self.model).photo_cameras())

    def render(self, view: int | Camera) -> Picture:
        """What a camera sees, or the one of `cameras` with this index."""
        if isinstance(view, Camera):
            return photograph(self.model, view)
        if not hasattr(view, "__index__") or not -len(self.cameras) <= operator.index(view) < len(self.cameras):
            raise InputError(f"There is no photo {view!r}. Give 0 to {len(self.cameras) - 1}, or a recon.Camera.")
        return photograph(self.model, self.cameras[view])

    def write(self, folder: str | Path, *parts: str, reduction: int = 1) -> list[Path]:
        """Writes any of "transforms", "colmap", "depth", "normals" and "points" into a folder, as `--write` does."""
        return write_data(self._experiment, Path(folder).expanduser(), parts, self._device, reduction)

    def mesh(self, **settings: Any) -> trimesh.Trimesh:
        """The field's zero level set: closed, facing outward, with vertex colours. Nothing is written."""
        return mesh_of(self.model, self._with("mesh", settings).settings.mesh)

    def export(self, output: str | Path, *, input: str | Path | None = None, **settings: Any) -> ExportReport:
        """Writes mesh.ply, or the edited mesh `input`, as .stl or .3mf for printing, or .glb or .obj for screens."""
        edited = None if input is None else Path(input).expanduser()
        return export_run(self._exporting(settings), Path(output).expanduser(), edited)

    def view(self, port: int | None = None) -> None:
        """Serves the page of `--mode view` until Ctrl-C."""
        from recon.experiment.viewing import view_run

        view_run(self._exporting({}), port)

    def _exporting(self, values: Mapping[str, Any]) -> Experiment:
        """With the page's edits as they are now."""
        saved = {key.removeprefix("export."): value for key, value in self._experiment.folder.saved_edits().items()}
        return replace(self, _experiment=self._with("export", saved))._with("export", values)

    def evaluate(self, **settings: Any) -> dict[str, Any]:
        """Scores mesh.ply against a reference."""
        return evaluate(self._with("evaluate", settings), self._device)

    def _with(self, section: str, values: Mapping[str, Any]) -> Experiment:
        entries = overlaid(dict(entries_of(self._experiment.settings)), _section(section, values))
        return replace(self._experiment, settings=settings_from(entries))


def load_capture(case: str | Path, **settings: Any) -> Capture:
    """The photos and cameras of a folder, a video or a name in $RECON_DATA. Keywords are keys of `dataset`."""
    return load.load_capture(find_case(str(case)), settings_from(_section("dataset", settings)).dataset)


def _with_loaded(settings: Mapping[str, Any], loaded: CaptureSettings) -> dict[str, Any]:
    """With the `dataset` settings that a capture was loaded with, since it is too late for others."""
    own = {key: value for key, value in settings.items() if key.startswith("dataset.")}
    entries, asked = dict(entries_of(loaded, "dataset.")), dict(entries_of(settings_from(own)))
    # The height is held against the finished mesh.
    if loaded.object_height_mm is None or "dataset.object_height_mm" in settings:
        del entries["dataset.object_height_mm"]
    for key, value in entries.items():
        if key in settings and asked[key] != value:
            raise InputError(
                f"{key} is {asked[key]}, but the capture was loaded with {value}. Give it to load_capture."
            )
    return {**settings, **entries}


def _experiment(
    case: Case, folder: str | Path, conf: str | Path, settings: Mapping[str, Any], recall: bool
) -> Experiment:
    entries = {key: value for key, value in read_conf(find_conf(conf)).items() if key not in CONF_FLAGS}
    if isinstance(case, Capture) and case.settings is not None:
        settings = _with_loaded(settings, case.settings)
    request = Request.of(conf, entries, {**settings, "general.base_exp_dir": str(folder)})
    name, given = (str(folder), case) if isinstance(case, Capture) else (str(case), None)
    experiment = Experiment(name, request.settings(), given, request.extensions)
    return experiment.recalled(request) if recall else experiment


def reconstruct(
    case: Case,
    folder: str | Path,
    *,
    conf: str | Path = DEFAULT_CONF,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    time_budget: float | None = None,
    device: str = "auto",
    gpu: int | None = None,
    threads: int | None = None,
    listeners: Sequence[Listener] = (),
) -> Run:
    """Trains as the command does, and leaves the same files in `folder`.

    `settings` override the conf by dotted key. Each listener is called with every `Measured`, `Validated` and `Meshed`.
    A run whose verdict is "failed" raises `ReconstructionError`; `open_run` opens it all the same.
    """
    for name, value in (("time_budget", time_budget), ("threads", threads)):
        if value is not None and not value >= 1:
            raise InputError(f"{name} is {value}. Give 1 or more.")
    clock, experiment = Clock(time_budget or math.inf), _experiment(case, folder, conf, settings or {}, resume)
    use_threads(threads)
    with hearing() as heard:
        train(experiment, chosen := choose_device(device, gpu), Start(resume), clock, heard, listeners)
    return Run(experiment, chosen)


def open_run(
    case: Case,
    folder: str | Path,
    *,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
    gpu: int | None = None,
) -> Run:
    """An earlier run, with the settings that it was given. The case is read only when it is needed."""
    experiment = _experiment(case, folder, DEFAULT_CONF, settings or {}, recall=True)
    if not experiment.folder.conf.is_file():
        raise InputError(f"{experiment.folder.root} holds no run. Give the folder that has its recording/config.conf.")
    return Run(experiment, choose_device(device, gpu))


def compare_runs(*folders: str | Path) -> list[dict[str, Any]]:
    """Returns a row for each run in or below the folders, with the settings in which they differ and their scores."""
    return compare.compare_runs([Path(folder) for folder in folders or ["exp"]])
