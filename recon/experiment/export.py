"""A finished run to a file for a printer or a screen."""

from dataclasses import replace
from pathlib import Path

import trimesh

from recon.capture.scale import with_measured_scale
from recon.experiment.cases import Experiment
from recon.experiment.matching import as_trained
from recon.mesh.companions import write_report
from recon.mesh.export import SCREEN_SUFFIXES, check_output, export
from recon.mesh.report import ExportReport
from recon.mesh.settings import ExportSettings


def export_run(experiment: Experiment, output: Path) -> ExportReport:
    """The report is also written, as JSON beside the file."""
    settings = _for_output(experiment, output)
    check_output(output, settings)
    mesh, capture = trimesh.load_mesh(experiment.folder.result(), process=False), experiment.capture()
    # A checkpoint has the corrected poses, but users delete checkpoints to make room.
    if (checkpoint := experiment.folder.newest()) is not None:
        capture = as_trained(capture, checkpoint.model)
    capture = with_measured_scale(capture, mesh.vertices, experiment.settings.dataset)
    report = export(mesh, capture, output, settings)
    write_report(report, output)
    return report


def _for_output(experiment: Experiment, output: Path) -> ExportSettings:
    """A cavity that training was asked for is meant for prints."""
    settings, recorded = experiment.settings.export, experiment.folder.recorded()
    if output.suffix.lower() not in SCREEN_SUFFIXES:
        return settings
    return replace(settings, hollow_mm=None) if settings.hollow_mm == recorded.get("export.hollow_mm") else settings
