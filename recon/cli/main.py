"""The `recon` command."""

import gc
import io
import logging
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from recon.cli.failures import FAILURES, explain
from recon.cli.flags import command_line, parse_flags
from recon.experiment.signals import RESUMABLE, on_stop_signals
from recon.monitor.heard import hearing


def main(arguments: list[str] | None = None) -> int:
    began, arguments = time.monotonic(), sys.argv[1:] if arguments is None else arguments
    logging.basicConfig(format="%(message)s")
    logging.getLogger("recon").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console can show every file name
    flags = None
    try:
        with on_stop_signals(signal.default_int_handler), hearing() as heard:
            return _run(flags := parse_flags(arguments), began, heard)
    except (*FAILURES, KeyboardInterrupt) as error:
        status, message = explain(error)
        print(f"recon: {message}", file=sys.stderr)
        # Many cases are continued or skipped without being asked.
        if flags and flags.mode == "train" and len(flags.case) > 1 and isinstance(error, KeyboardInterrupt):
            print(f"Go on with: {command_line(arguments)}", file=sys.stderr)
        elif RESUMABLE in getattr(error, "__notes__", ()):
            print(f"Go on with: {command_line(_continuing(arguments))}", file=sys.stderr)
        return status


def _continuing(arguments: list[str]) -> list[str]:
    """From the newest checkpoint, whichever one this command began with."""
    pairs = zip(["", *arguments], arguments, strict=False)
    kept = [word for before, word in pairs if "--ckpt_name" not in (before, word.partition("=")[0])]
    return kept + ["--is_continue"] * ("--is_continue" not in kept)


@contextmanager
def _lasting_imports() -> Iterator[None]:
    """Keeps the garbage collector from searching the libraries' objects, which takes a third of the start."""
    is_start = "torch" not in sys.modules
    gc.disable()
    try:
        yield
    finally:
        if is_start:
            gc.freeze()
        gc.enable()


def _run(flags: Namespace, began: float, heard: list[str]) -> int:
    if flags.mode == "marker_sheet":
        from recon.placing.markers import write_marker_sheet

        names = (Path(f"marker_sheet{f'_{number}' * (number > 1)}.pdf") for number in count(1))
        path = flags.output.expanduser() if flags.output else next(name for name in names if not name.exists())
        write_marker_sheet(path)
        print(path)
        return 0

    if flags.mode == "compare":
        with _lasting_imports():
            from recon.cli.tables import comparison_text, write_csv
            from recon.experiment.compare import compare_runs

        print(comparison_text(rows := compare_runs(flags.runs or [Path("exp")])))
        if flags.output:
            write_csv(flags.output.expanduser(), rows)
        return 0

    with _lasting_imports():
        from recon.cli.cases import run_cases

    return run_cases(flags, began, heard)
