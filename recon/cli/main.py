"""The `recon` command."""

import io
import logging
import signal
import sys
import time
from argparse import Namespace
from pathlib import Path

from recon.cli.failures import FAILURES, explain
from recon.cli.flags import command_line, parse_flags
from recon.experiment.signals import on_stop_signals


def main(arguments: list[str] | None = None) -> int:
    began, arguments = time.monotonic(), sys.argv[1:] if arguments is None else arguments
    logging.basicConfig(format="%(message)s")
    logging.getLogger("recon").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console can show every file name
    flags = None
    try:
        with on_stop_signals(signal.default_int_handler):
            return _run(flags := parse_flags(arguments), began)
    except (*FAILURES, KeyboardInterrupt) as error:
        status, message = explain(error)
        print(f"recon: {message}", file=sys.stderr)
        if flags and flags.mode == "train" and isinstance(error, KeyboardInterrupt | OSError):
            print(f"Go on with: {command_line(_continuing(arguments))}", file=sys.stderr)
        return status


def _continuing(arguments: list[str]) -> list[str]:
    """From the newest checkpoint, whichever one this command began with."""
    pairs = zip(["", *arguments], arguments, strict=False)
    kept = [word for before, word in pairs if "--ckpt_name" not in (before, word.partition("=")[0])]
    return kept + ["--is_continue"] * ("--is_continue" not in kept)


def _run(flags: Namespace, began: float) -> int:
    if flags.mode == "marker_sheet":
        from recon.capture.markers import write_marker_sheet

        write_marker_sheet(path := flags.output or Path("marker_sheet.pdf"))
        print(path)
        return 0

    from recon.cli.cases import run_cases

    return run_cases(flags, began)
