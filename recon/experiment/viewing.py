"""A run on the page in the browser."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import count

import viser

from recon.capture.capture import Capture
from recon.capture.remembered import FINDINGS_NAME
from recon.capture.views import View
from recon.experiment.cases import Experiment
from recon.experiment.export import workpiece_of
from recon.exporting.companions import write_report
from recon.exporting.export import SCREEN_SUFFIXES, export_workpiece
from recon.exporting.report import ExportReport
from recon.files import write_bytes
from recon.finding.findings import read_findings
from recon.loading.choose import read_calibration
from recon.monitor.verdict import Verdict
from recon.printing.edits import turning
from recon.printing.settings import EDITS, ExportSettings
from recon.printing.workpiece import Workpiece
from recon.viewer.editor import Editor
from recon.viewer.server import serving

log = logging.getLogger(__name__)

_SAVED = (*EDITS, "measure", "height_mm", "length_mm", "scale", "thicken", "hollow_mm", "pedestal_mm")
_HEAD = "# Written by the page of --mode view, at each edit. Every export of this run obeys it.\n"


@dataclass(frozen=True)
class RunStore:
    """Keeps the page's edits and exports in the run's folder."""

    experiment: Experiment

    def save(self, settings: ExportSettings) -> None:
        lines = (f"export.{name} = {json.dumps(getattr(settings, name))}\n" for name in _SAVED)
        write_bytes(self.experiment.folder.edits, "".join([_HEAD, *lines]).encode())

    def export(self, workpiece: Workpiece, suffix: str, settings: ExportSettings) -> ExportReport:
        """Under a name that no file has."""
        folder, name = self.experiment.folder.root / "exports", self.experiment.name
        paths = (folder / f"{name}{f'_{number}' * (number > 1)}{suffix}" for number in count(1))
        output = next(path for path in paths if not path.exists())
        settings = replace(settings, hollow_mm=None) if suffix in SCREEN_SUFFIXES else settings
        report = export_workpiece(workpiece, output, settings)
        write_report(report, output)
        log.info("%s", report.to_text())
        return report


def view_run(experiment: Experiment, port: int | None) -> None:
    """Serves the page until Ctrl-C."""
    workpiece = editable(experiment)
    with (
        serving(experiment.name, port) as server,
        closing(open_editor(server, experiment, workpiece)),
        suppress(KeyboardInterrupt),
    ):
        wait()


def editable(experiment: Experiment) -> Workpiece:
    """Refuses, before there is a page, what the page could not show."""
    workpiece = workpiece_of(experiment)
    turning(experiment.settings.export, workpiece.placement)
    return workpiece


def open_editor(server: viser.ViserServer, experiment: Experiment, workpiece: Workpiece) -> Editor:
    verdict, caution = Verdict.in_summary(experiment.folder.finished() or {}), ""
    if verdict is not None and verdict.grade != "good":
        caution = " ".join([f"The verdict on this run is: {verdict.grade}.", *verdict.reasons[:1]])
    return Editor(server, workpiece, experiment.settings.export, RunStore(experiment), caution)


def wait(until: Callable[[], object] = lambda: False) -> None:
    """In short sleeps, since on Windows Ctrl-C does not end a wait for a lock."""
    while not until():
        time.sleep(0.2)


def views_of(experiment: Experiment, capture: Capture) -> list[View]:
    """The files and lenses of the photos that the run has just loaded."""
    root = experiment.folder.root
    logging.disable(logging.WARNING)  # loading has said all this
    try:
        calibration = read_calibration(experiment.source(), experiment.settings.dataset, root)
    finally:
        logging.disable(logging.NOTSET)
    findings = read_findings(root / FINDINGS_NAME)
    views = (findings and findings.renumbered and calibration.renumbered) or calibration.views
    # A name is a path below some folder that the photos share, so of those that end in it, the shortest is meant.
    by_ending: dict[str, View] = {}
    for view in sorted(views, key=lambda view: -len(view.photo.path.parts)):
        parts = view.photo.path.absolute().parts
        by_ending |= {"/".join(parts[first:]): view for first in range(len(parts))}
    return [by_ending[name] for name in capture.names]
