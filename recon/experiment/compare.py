"""Several runs side by side: the settings in which they differ, and their scores."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from recon.capture.formats.parsing import parsing
from recon.capture.listing import natural_key
from recon.config.confs import read_conf
from recon.config.settings import PLACE_KEYS, RESULT_SECTIONS, Settings, entries_of
from recon.errors import InputError
from recon.experiment.folder import Folder
from recon.metrics.scores import main_scores
from recon.model.migrations import recorded_choices

log = logging.getLogger(__name__)

Row = dict[str, Any]

_SECTIONS = (*RESULT_SECTIONS, "fit")
_FIGURES = ("steps", "parameters", "psnr", "ssim", "iou")  # of summary.json


def compare_runs(folders: Sequence[Path]) -> list[Row]:
    """Returns a row for each run in or below the folders. All have the same keys, with None for what is missing."""
    found = {root.resolve(): root for folder in folders for root in _runs_below(folder.expanduser())}
    runs = []
    for root in found.values():
        try:
            runs.append((root, *_read(Folder(root))))
        except InputError as error:
            if len(found) == 1:
                raise
            log.warning("Skipped %s. %s", root, error)
    if not runs:
        raise InputError("None of the runs can be read. Mend the files that are named above.")
    roots, settings, figures = zip(*runs, strict=True)
    keys = [key for key in _keys(settings) if any(own.get(key) != settings[0].get(key) for own in settings)]
    return [
        {"run": root.as_posix()}
        | {key: own.get(key) for key in keys}
        | {key: scores.get(key) for key in _keys(figures)}
        for root, own, scores in zip(roots, settings, figures, strict=True)
    ]


def _keys(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def _runs_below(folder: Path) -> list[Path]:
    def search() -> Iterator[Path]:
        for root, inner, _ in os.walk(folder):
            if Folder(Path(root)).conf.is_file():
                yield Path(root)
                # What lies in earlier/ is compared only when it is named.
                inner[:] = [name for name in inner if name != "earlier"]

    if not (roots := sorted(search(), key=natural_key)):
        raise InputError(f"{folder} holds no run. Give a run's folder, or one above it such as exp.")
    return roots


def _read(folder: Folder) -> tuple[Row, Row]:
    """Returns the run's settings, with the defaults of those that its version lacked, and its figures."""
    entries = dict(entries_of(Settings())) | recorded_choices(read_conf(folder.conf))
    settings = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in entries.items()
        if key.partition(".")[0] in _SECTIONS and key not in PLACE_KEYS
    }
    with parsing(folder.summary, "as a run wrote it"):
        summary = _json_in(folder.summary)
        state = "cut short" if summary.get("cut_short") else summary.get("verdict", "finished")
        figures = {"verdict": "unfinished" if not summary else "failed" if summary.get("failure") else state}
        figures |= {"seconds": round(summary["seconds"]["total"], 1)} if summary else {}
        figures |= {name: summary[name] for name in _FIGURES if summary.get(name) is not None}
    with parsing(evaluation := folder.root / "evaluation.json", "as --mode evaluate wrote it"):
        figures |= main_scores(_json_in(evaluation))
    return {"case": summary.get("case", summary.get("input"))} | settings, figures


def _json_in(file: Path) -> Any:
    return json.loads(file.read_bytes()) if file.is_file() else {}
