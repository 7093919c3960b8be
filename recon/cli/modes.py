"""One function a mode. Each imports what only it needs."""

import json
from argparse import Namespace
from collections.abc import Callable

import torch
import trimesh

from recon.capture.capture import Capture
from recon.errors import InputError
from recon.experiment import outputs
from recon.experiment.cases import Experiment
from recon.experiment.clock import Clock
from recon.files import write_bytes
from recon.mesh.ply import write_ply
from recon.training.checkpoint import Checkpoint
from recon.training.meshing import mesh_of
from recon.training.pictures import compare


def _train(experiment: Experiment, flags: Namespace, device: torch.device) -> None:
    from recon.experiment.train import train

    clock = Clock(flags.time_budget or float("inf"), flags.began)
    summary = train(experiment, device, flags.is_continue, flags.ckpt_name, clock)
    unit = summary["millimetres_per_unit"]
    size = " x ".join(f"{side * (unit or 1):.4g}" for side in summary["size"]) + (" mm" if unit else " units")
    print(f"{experiment.folder.mesh}: {summary['faces']:,} faces, {size}, in {summary['seconds']['total']:.0f} s.")


def _validate_mesh(experiment: Experiment, flags: Namespace, device: torch.device) -> None:
    checkpoint = experiment.folder.load(device, flags.ckpt_name)
    mesh = mesh_of(checkpoint.model, experiment.settings.mesh)
    paths = [experiment.folder.numbered_mesh(checkpoint.training["step"])]
    # An older checkpoint's mesh is a look back, not the result.
    for path in paths + [experiment.folder.mesh] * (flags.ckpt_name is None):
        write_ply(mesh, path)
        print(f"{path}: {len(mesh.faces):,} faces.")


def _trained(experiment: Experiment, flags: Namespace, device: torch.device, *views: int) -> tuple[Checkpoint, Capture]:
    checkpoint = experiment.folder.load(device, flags.ckpt_name)
    capture = experiment.as_trained(experiment.capture(), checkpoint.model)
    if max(views, default=0) >= len(capture):
        raise InputError(f"There is no photo {max(views)}. Choose from 0 to {len(capture) - 1}.")
    return checkpoint, capture


def _validate_image(experiment: Experiment, flags: Namespace, device: torch.device) -> None:
    checkpoint, capture = _trained(experiment, flags, device, flags.image_idx)
    reduction = flags.image_resolution or experiment.settings.train.validate_resolution_level
    comparison = compare(checkpoint.model, capture, flags.image_idx, reduction)
    step = checkpoint.training["step"]
    print(*outputs.write_validation(experiment.folder, step, flags.image_idx, comparison), sep="\n")


def _interpolate(experiment: Experiment, flags: Namespace, device: torch.device) -> None:
    first, last = map(int, flags.mode.split("_")[1:])
    checkpoint, capture = _trained(experiment, flags, device, first, last)
    reduction = flags.image_resolution or experiment.settings.train.validate_resolution_level
    cameras = capture.cameras.resized(1 / min(reduction, max(1, capture.cameras.sizes.min() // 16)))
    path = experiment.folder.root / "render" / f"{checkpoint.training['step']:08d}_{first}_{last}.mp4"
    outputs.write_film(path, checkpoint.model, cameras, first, last)
    print(path)


def _result(experiment: Experiment) -> trimesh.Trimesh:
    if not (path := experiment.folder.mesh).is_file():
        raise InputError(f"{path} does not exist. Train first, or give the run's --conf or --base_exp_dir.")
    return trimesh.load_mesh(path, process=False)


def _export(experiment: Experiment, flags: Namespace, device: torch.device) -> None:
    from recon.mesh.export import check_output, export

    if flags.output is None:
        raise InputError("--mode export needs --output, such as model.stl, model.3mf, model.glb or model.obj.")
    check_output(flags.output, experiment.settings.export)
    mesh = _result(experiment)
    has_poses = experiment.folder.checkpoints()
    capture = _trained(experiment, flags, device)[1] if has_poses else experiment.capture()
    report = export(mesh, capture, flags.output, experiment.settings.export)
    write_bytes(flags.output.with_name(f"{flags.output.name}.json"), report.to_json().encode())
    print(report.to_text())


def _evaluate(experiment: Experiment, flags: Namespace, device: torch.device) -> None:
    from recon.experiment.evaluate import evaluate

    print(json.dumps(evaluate(experiment, device), indent=2))


def _view(experiment: Experiment, flags: Namespace, device: torch.device) -> None:
    from recon.mesh.view import view

    view(_result(experiment), experiment.capture(), experiment.case)


_MODES = {
    "train": _train,
    "validate_mesh": _validate_mesh,
    "validate_image": _validate_image,
    "export": _export,
    "evaluate": _evaluate,
    "view": _view,
}


def mode_function(mode: str) -> Callable[[Experiment, Namespace, torch.device], None]:
    return _interpolate if mode.startswith("interpolate_") else _MODES[mode]
