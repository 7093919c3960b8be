"""Meshing a checkpoint again, without harm to the run's result."""

import filecmp
import logging
from pathlib import Path

import torch
import trimesh

from recon.config.settings import settings_from
from recon.experiment.cases import Experiment
from recon.experiment.edits import is_as_written, note_written, replacing
from recon.experiment.outputs import mesh_facts, write_json
from recon.files import copy_file
from recon.mesh.ply import write_ply
from recon.model.meshing import MeshSettings, mesh_of

log = logging.getLogger(__name__)


def remesh(experiment: Experiment, device: torch.device, name: str | None) -> tuple[trimesh.Trimesh, list[Path]]:
    """A checkpoint's mesh, and where it went. It replaces mesh.ply only as the same surface, at least as fine."""
    folder, asked = experiment.folder, experiment.settings.mesh
    checkpoint = folder.load(device, name)
    folder.adopt()
    model, step = checkpoint.model, checkpoint.training["step"]
    summary, recorded = folder.finished(), settings_from(folder.recorded()).mesh
    resolution, full = asked.resolution_for(model), recorded.resolution_for(model)
    if summary is not None:
        full = summary["mesh_resolution"]
        if asked.resolution is None:
            resolution = max(resolution, full)
    mesh = mesh_of(model, MeshSettings(resolution, threshold=asked.threshold))
    is_coarse = resolution < full
    variant = f"_resolution{resolution}" * is_coarse
    variant += f"_threshold{asked.threshold:g}" * (asked.threshold != recorded.threshold)
    variant += "_imported" * (name is not None and not folder.owns(name))
    path = folder.numbered_mesh(step, is_coarse, variant)
    # Training leaves its mesh twice, so an edit makes the two differ.
    if path.is_file() and folder.mesh.is_file() and filecmp.cmp(path, folder.mesh, shallow=False):
        note_written(folder, path)
    with replacing(folder, path):
        write_ply(mesh, path)
    if variant or summary is None or summary["steps"] != step:
        return mesh, [path]
    with folder.claimed():
        if folder.finished() != summary:  # another run has taken the folder meanwhile
            return mesh, [path]
        if not is_as_written(folder, folder.mesh):
            log.warning("%s may have been edited, so it is kept. To use the new mesh, copy it there.", folder.mesh)
            return mesh, [path]
        copy_file(path, folder.mesh)
        write_json(folder.summary, summary | mesh_facts(mesh, resolution))
    return mesh, [path, folder.mesh]
