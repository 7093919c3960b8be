"""One function a mode. Each prints its result, and returns its figures for the table of many cases."""

import json
import logging
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from recon.capture.capture import Capture
from recon.cli.flags import command_line
from recon.config.confs import DEFAULT_CONF
from recon.errors import InputError
from recon.experiment import outputs
from recon.experiment.cases import Experiment
from recon.experiment.clock import Clock
from recon.experiment.edits import replacing
from recon.experiment.matching import as_trained
from recon.model.checkpoint import Checkpoint
from recon.model.pictures import compare
from recon.monitor.events import Listener

log = logging.getLogger(__name__)

Figures = dict[str, Any]


@dataclass(frozen=True)
class Job:
    experiment: Experiment
    flags: Namespace
    device: torch.device
    clock: Clock
    resume: bool
    heard: Sequence[str]  # grows by the warnings of this case
    listeners: Sequence[Listener] = ()
    on_load: Callable[[Capture], object] | None = None  # is given the photos before they are trained on


def _train(job: Job) -> Figures:
    from recon.cli.result import result_text
    from recon.experiment.train import Start, train

    folder, flags = job.experiment.folder, job.flags
    skipped = job.resume and not flags.ckpt_name and job.experiment.finished() is not None
    start = Start(job.resume, flags.ckpt_name)
    summary = train(job.experiment, job.device, start, job.clock, job.heard, job.listeners, job.on_load)
    seconds = summary["seconds"]["total"]
    place = ["--conf", flags.conf] * (flags.conf != DEFAULT_CONF)
    place += ["--base_exp_dir", str(folder.root)] * ("general.base_exp_dir" in flags.overrides)
    export = ["--mode", "export", "--output", f"{job.experiment.name}.stl"]
    export += ["--height_mm", "100"] * (
        not (summary["millimetres_per_unit"] or job.experiment.settings.export.height_mm)
    )
    if skipped and (idle := [key for key in job.experiment.changed_settings(("export",)) if key in flags.overrides]):
        log.warning("%s has no effect on a finished run. Give it with --mode export.", ", ".join(idle))
    print(result_text(summary, folder, command_line(["--case", job.experiment.case, *place, *export])))
    figures = {name: summary.get(name, "") for name in ("verdict", "steps", "psnr", "faces")}
    return figures | {"seconds": round(seconds)} | ({"status": "skipped"} if skipped else {})


def _validate_mesh(job: Job) -> Figures:
    from recon.experiment.remesh import remesh

    mesh, paths = remesh(job.experiment, job.device, job.flags.ckpt_name)
    for path in paths:
        print(f"{path}: {len(mesh.faces):,} faces.")
    return {"faces": len(mesh.faces)}


def _trained(job: Job, *views: int, with_photos: bool = True) -> tuple[Checkpoint, Capture, int]:
    """The checkpoint, its photos, and how many times smaller than them to render."""
    checkpoint = job.experiment.folder.load(job.device, job.flags.ckpt_name)
    capture = as_trained(job.experiment.capture(with_photos), checkpoint.model)
    if max(views) >= len(capture):
        raise InputError(f"There is no photo {max(views)}. Choose from 0 to {len(capture) - 1}.")
    return checkpoint, capture, job.flags.image_resolution or job.experiment.settings.train.validate_resolution_level


def _validate_image(job: Job) -> Figures:
    view = job.flags.image_idx
    checkpoint, capture, reduction = _trained(job, view)
    comparison = compare(checkpoint.model, capture, view, reduction)
    print(*outputs.write_pictures(job.experiment.folder, checkpoint.training["step"], view, comparison), sep="\n")
    return {}


def _interpolate(job: Job) -> Figures:
    first, last = map(int, job.flags.mode.split("_")[1:])
    checkpoint, capture, reduction = _trained(job, first, last, with_photos=False)
    cameras = capture.cameras.resized(1 / min(reduction, max(1, capture.cameras.sizes.min() // 16)))
    path = job.experiment.folder.root / "render" / f"{checkpoint.training['step']:08d}_{first}_{last}.mp4"
    with replacing(job.experiment.folder, path):
        outputs.write_film(path, checkpoint.model, cameras, first, last)
    print(path)
    return {}


def _write_data(job: Job) -> Figures:
    from recon.experiment.data import write_data

    folder = job.experiment.path(str(job.flags.output))
    paths = write_data(job.experiment, folder, job.flags.write, job.device, job.flags.image_resolution or 1)
    print(f"{folder}: {', '.join(dict.fromkeys(path.relative_to(folder).parts[0] for path in paths))}")
    return {"files": len(paths)}


def _export(job: Job) -> Figures:
    from recon.experiment.export import export_run

    if job.flags.write:
        return _write_data(job)
    edited = job.experiment.path(job.flags.input[0]) if job.flags.input else None
    report = export_run(job.experiment, job.experiment.path(str(job.flags.output)), edited)
    print(report.to_text())
    return {"faces": report.faces, "file": report.file}


def _evaluate(job: Job) -> Figures:
    from recon.experiment.evaluate import evaluate

    scores = evaluate(job.experiment, job.device)
    print(json.dumps(scores, indent=2))
    scores |= scores.get("held_out", {})
    shown = ("chamfer", "accuracy", "completeness", "f_score", "psnr", "ssim")
    return {name: scores[name] for name in shown if name in scores}


def _view(job: Job) -> Figures:
    from recon.experiment.viewing import view_run

    view_run(job.experiment, job.flags.port)
    return {}


def _fit(job: Job) -> Figures:
    from recon.experiment.fit import fit_run

    summary = fit_run(job.experiment, job.device, job.clock)
    figures = {name: summary[name] for name in ("psnr", "ssim", "iou", "steps", "parameters") if summary.get(name)}
    shown = ", ".join(f"{name} {round(value, 4):,}" for name, value in figures.items())
    print(f"{job.experiment.folder.root}: {shown}, in {summary['seconds']['total']:.0f} s")
    return figures


_MODES = {
    "train": _train,
    "validate_mesh": _validate_mesh,
    "validate_image": _validate_image,
    "export": _export,
    "evaluate": _evaluate,
    "view": _view,
    "fit": _fit,
}


def mode_function(mode: str) -> Callable[[Job], Figures]:
    return _interpolate if mode.startswith("interpolate_") else _MODES[mode]
