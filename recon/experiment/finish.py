"""What a run leaves when its steps end."""

import logging
import math
from dataclasses import asdict, replace
from typing import Any

import trimesh

from recon.capture.capture import Capture
from recon.capture.scale import with_measured_scale
from recon.config.settings import conf_text
from recon.errors import InputError, ReconstructionError
from recon.experiment.budget import CLOSE_UPS, REPORT_RESOLUTION, SCORED_VIEWS, Plan
from recon.experiment.matching import as_trained
from recon.experiment.outputs import mesh_facts, write_json
from recon.experiment.session import PREVIEW_RESOLUTION, Session
from recon.exporting.export import export
from recon.exporting.report import ExportReport
from recon.files import copy_file, write_bytes
from recon.mesh.clean import largest_piece, loose_share
from recon.mesh.ply import write_ply
from recon.model.meshing import MeshSettings, mesh_of
from recon.monitor.advice import Agreement, advice
from recon.monitor.answers import size_facts
from recon.monitor.close_ups import close_up
from recon.monitor.coverage import Coverage
from recon.monitor.events import Meshed
from recon.monitor.judging.evidence import Evidence
from recon.monitor.report import write_report
from recon.monitor.verdict import Effort, Verdict
from recon.printing.sizing import millimetres_per_unit
from recon.training.schedule import planned_steps
from recon.training.settings import TrainSettings
from recon.training.trainer import Trainer

log = logging.getLogger(__name__)

_UNFINISHED_RESOLUTION = 256  # quick enough for the seconds between SIGTERM and SIGKILL
_STEPS_FROM_A_SPHERE = 50_000  # a sixth of NeuS's, by which its annealing ends


def finish(session: Session, plan: Plan) -> dict[str, Any]:
    """The summary. It is written last, so it marks a finished run."""
    experiment, trainer, clock = session.experiment, session.trainer, session.clock
    folder, model, resolution = experiment.folder, trainer.model, plan.mesh.resolution_for(trainer.model)
    session.save()
    with clock.stage("mesh"):
        mesh = mesh_of(model, plan.mesh)
        write_ply(mesh, folder.numbered_mesh(trainer.step))
        copy_file(folder.numbered_mesh(trainer.step), folder.mesh)
    capture = as_trained(session.capture, model)
    capture = with_measured_scale(capture, mesh.vertices, experiment.settings.dataset)
    capture = replace(capture, millimetres_per_unit=millimetres_per_unit(capture, experiment.settings.export))
    with clock.stage("judge"):
        evidence = Evidence(mesh, capture, session.photos, model)
        verdict = Verdict.of(evidence, _effort(session.trainer, plan))
    with clock.stage("validate"):
        views = sorted({len(capture) * part // SCORED_VIEWS for part in range(SCORED_VIEWS)})
        comparisons = session.compare(views, plan.reduction)
        session.validate(plan.reduction, comparisons)
        agreement = Agreement.of(comparisons.values(), session.history.curves)
        close_ups = {
            capture.names[view]: close_up(model, capture, view, comparisons[view], plan.close_up_pixels)
            for view in views[:: SCORED_VIEWS // CLOSE_UPS]
        }
    if resolution <= PREVIEW_RESOLUTION:
        session.emit(Meshed(trainer.step, mesh, session.capture))
    else:
        with clock.stage("monitor"):
            session.preview()
    with clock.stage("report"):
        light = MeshSettings(REPORT_RESOLUTION, threshold=plan.mesh.threshold)
        shown = mesh if resolution <= REPORT_RESOLUTION else mesh_of(model, light)
        coverage = Coverage.of(shown, capture)
    with clock.stage("print"):
        printed, unwritten = None, None
        try:
            printed = None if verdict.grade == "failed" else _leave_print(session, mesh, capture, plan)
        except OSError as error:  # the rest is smaller, and may still fit
            unwritten = error
            log.warning("No print.3mf was written. %s", error)
        loose = printed.loose_share if printed else loose_share(largest_piece(shown.vertices, shown.faces)[2])
    coverage = coverage and coverage.as_printed(printed)
    verdict, seconds = verdict.with_loose_pieces(loose), session.seconds()
    summary = {
        "case": experiment.name,
        **verdict.facts(),
        "warnings": session.warnings(),
        "advice": advice(evidence, coverage, verdict.cause),
        "measures": asdict(evidence.measures),
        "steps": trainer.step,
        "cut_short": trainer.progress < 1,
        "rays": trainer.rays,
        "seconds": {name: round(spent, 2) for name, spent in (seconds | {"total": sum(seconds.values())}).items()},
        "psnr": round(agreement.psnr, 2),
        "parameters": sum(weights.numel() for weights in model.parameters()),
        "sdf_parameters": sum(weights.numel() for weights in model.field.parameters()),
        **mesh_facts(mesh, resolution),
        **size_facts(mesh.vertices, coverage.placement if coverage else None, printed, capture.millimetres_per_unit),
        "views": len(capture),
        "masks": capture.masks is not None,
        "millimetres_per_unit": capture.millimetres_per_unit,
        "device": str(model.device),
        "rollbacks": session.history.rollbacks,
        "patch_correlation": agreement.correlation,
        "explained_variance": agreement.explained,
        "seen_share": coverage and coverage.seen_share,
    }
    conf = conf_text(experiment.settings, names_only=True)
    write_report(folder.report, summary, coverage, close_ups, session.history.curves, printed, conf)
    write_json(folder.summary, summary)
    if unwritten:
        raise ReconstructionError(f"{unwritten}. The rest is written: make room, and get a print with --mode export.")
    return summary


def _effort(trainer: Trainer, plan: Plan) -> Effort:
    settings, model = trainer.settings, trainer.model
    needed = planned_steps(replace(settings, end_iter=None), trainer.pool.covered_pixels, model.frame.is_shaped)
    needed = _STEPS_FROM_A_SPHERE if model.settings.is_own_sphere else needed
    is_short = trainer.step < needed and (settings.end_iter is not None or plan.deadline < math.inf)
    is_fully_shaped, is_hurried = settings.shaping_steps >= TrainSettings().shaping_steps, model.frame.is_hurried
    return Effort(trainer.step, is_short or is_hurried, trainer.progress < 1, is_fully_shaped, is_hurried)


def _leave_print(session: Session, mesh: trimesh.Trimesh, capture: Capture, plan: Plan) -> ExportReport | None:
    """The mesh is the result, so a print that cannot be made does not fail the run."""
    folder = session.experiment.folder
    if session.clock.left < plan.print_seconds:
        log.info("The time budget leaves no room for print.3mf; --mode export makes one.")
        return None
    try:
        report = export(mesh, capture, folder.root / "print.3mf", session.experiment.settings.export.quick())
    except OSError:
        raise
    except Exception as error:
        log.warning("No print.3mf was written. %s", error, exc_info=not isinstance(error, InputError))
        return None
    write_bytes(folder.root / "print.json", report.to_json().encode())
    return report


def leave_unfinished(session: Session) -> str:
    """Saves a checkpoint, and a mesh among the previews, where it is not taken for the result. Says what it did."""
    model, step = session.trainer.model, session.trainer.step
    log.info("Saving. Another Ctrl-C quits at once.")
    saved = "A checkpoint is saved" if session.save() else "No checkpoint could be saved"
    resolution = min(_UNFINISHED_RESOLUTION, session.experiment.settings.mesh.resolution_for(model))
    path = session.experiment.folder.numbered_mesh(step, preview=True)
    write_ply(mesh_of(model, MeshSettings(resolution)), path)
    return f"Stopped at step {step}. {saved}, and the unfinished mesh is {path}."
