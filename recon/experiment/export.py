"""A finished run to a file for a printer or a screen."""

from pathlib import Path

import trimesh

from recon.capture.scale import with_measured_scale
from recon.experiment.cases import Experiment
from recon.experiment.matching import as_trained
from recon.files import write_bytes
from recon.mesh.export import check_output, export
from recon.mesh.report import ExportReport


def export_run(experiment: Experiment, output: Path) -> ExportReport:
    """The report is also written, as JSON beside the file."""
    check_output(output, experiment.settings.export)
    mesh, capture = trimesh.load_mesh(experiment.folder.result(), process=False), experiment.capture()
    # A checkpoint has the corrected poses, but users delete checkpoints to make room.
    if (checkpoint := experiment.folder.newest()) is not None:
        capture = as_trained(capture, checkpoint.model)
    capture = with_measured_scale(capture, mesh.vertices, experiment.settings.dataset)
    report = export(mesh, capture, output, experiment.settings.export)
    write_bytes(output.with_name(f"{output.name}.json"), report.to_json().encode())
    return report
