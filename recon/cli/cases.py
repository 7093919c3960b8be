"""Running a mode on each case, alone or with torchrun's other processes."""

import logging
import math
import time
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from recon.cli.effects import check_effects
from recon.cli.failures import FAILURES, explain
from recon.cli.modes import Figures, Job, mode_function
from recon.cli.tables import aligned
from recon.config.confs import DEFAULT_CONF, read_assignment
from recon.config.settings import Request
from recon.devices.choice import check_tinycudann, choose_device, use_threads
from recon.devices.torchrun import Team
from recon.errors import InputError
from recon.experiment.cases import Experiment, case_name
from recon.experiment.clock import Clock

log = logging.getLogger(__name__)


def run_cases(flags: Namespace, began: float, heard: list[str]) -> int:
    """The exit status. With many cases it is 2 only if bad input is all that went wrong."""
    request, team, count = _request(flags), Team(), len(flags.case)
    settings = request.settings()
    use_threads(flags.threads or team.own_threads())
    device = choose_device(flags.device, team.own_gpu() if flags.gpu is None else flags.gpu)
    if flags.tinycudann:
        check_tinycudann(device)
    deadline, rows = began + (flags.time_budget or math.inf), []
    of_every_case = len(heard)
    for index in team.take(count):
        del heard[of_every_case:]
        # The time that is left is shared evenly among the cases that this process can expect.
        clock = Clock((deadline - began) / math.ceil((count - index) / team.size), began)
        experiment = Experiment(flags.case[index], settings, None, request.extensions, flags.tinycudann)
        job = Job(experiment, flags, device, clock, flags.is_continue, heard)
        if flags.view:
            from recon.cli.watching import train_in_view

            train_in_view(_recalled(job, request))
        elif count == 1:
            mode_function(flags.mode)(_recalled(job, request))
        else:
            log.info("Case %d of %d: %s", index + 1, count, job.experiment.case)
            rows.append((index, *_attempt(job, request)))
        began = time.monotonic()
    # torchrun ends every process when one fails, so only the first reports failures, once all are done.
    if not (everyone := team.gather(rows)):
        return 0
    _, statuses, figures = zip(*sorted(everyone, key=lambda row: row[0]), strict=True)
    print(f"\n{_table(figures)}")
    return min(filter(None, statuses), default=0)


def _request(flags: Namespace) -> Request:
    """With a folder for each case."""
    request = Request.of(flags.conf, flags.entries, flags.overrides)
    if flags.mode == "fit":  # armadillo.ply's fit must not displace the run on the case armadillo
        name = "default" if flags.conf == DEFAULT_CONF else Path(flags.conf).stem
        folder = {"general.base_exp_dir": f"exp/CASE_NAME/fit/{name}"}
        request = replace(request, defaults={**request.defaults, **folder})
    if len(flags.case) == 1:
        return request
    ((name, uses),) = Counter(case_name(case).casefold() for case in flags.case).most_common(1)
    if uses > 1:
        raise InputError(f"{uses} cases are named {name}, and would share a folder. Run them one at a time.")
    if flags.output and "CASE_NAME" not in str(flags.output):
        raise InputError(f"Every case would be written to {flags.output}. Put CASE_NAME in --output.")
    if "CASE_NAME" not in (root := request.settings().general.base_exp_dir):
        return replace(request, overrides={**request.overrides, "general.base_exp_dir": f"{root}/CASE_NAME"})
    return request


def _recalled(job: Job, request: Request) -> Job:
    """Any command but a new training takes the settings that it does not name from the run."""
    is_new = job.flags.mode in ("train", "fit") and not job.resume and not job.flags.ckpt_name
    if is_new:
        return job
    experiment, typed = job.experiment.recalled(request), dict(map(read_assignment, job.flags.set))
    check_effects(experiment, request, job.flags.mode, typed)
    return replace(job, experiment=experiment)


def _attempt(job: Job, request: Request) -> tuple[int, Figures]:
    """One of many cases. A run with the same input and settings is continued, or skipped if it is finished."""
    experiment = job.experiment
    try:
        job = _recalled(job, request)
        if job.flags.mode == "train" and not job.resume and experiment.folder.conf.is_file():
            if changes := experiment.changes():
                log.info(
                    "The run in %s had another %s, so it is done anew.", experiment.folder.root, ", ".join(changes)
                )
            job = replace(job, resume=not changes)
        return 0, {"case": experiment.name, "status": "done"} | mode_function(job.flags.mode)(job)
    except Exception as error:
        status, message = explain(error)
        log.error("%s failed: %s", experiment.name, message, exc_info=not isinstance(error, FAILURES))
        return status, {"case": experiment.name, "status": "failed", "cause": message.partition("\n")[0].split(". ")[0]}


def _table(rows: tuple[Figures, ...]) -> str:
    """With the mean of each score that every case has."""
    names = sorted(dict.fromkeys(name for row in rows for name in row), key=lambda name: name == "cause")
    scores = [name for name in names if all(isinstance(row.get(name), float) for row in rows)]
    means = [{"case": "mean"} | {name: fmean(row[name] for row in rows) for name in scores}] if scores else []
    return aligned([names, *([row.get(name, "") for name in names] for row in (*rows, *means))])
