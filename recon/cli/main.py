"""The `recon` command."""

import logging
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from recon.cli.flags import parse_flags
from recon.cli.hocon import read_conf
from recon.errors import InputError, ReconstructionError

# Later commands on a run take these from it, so that they need not be typed again.
_REMEMBERED = ("dataset.", "train.hold_out")


def main(arguments: list[str] | None = None) -> int:
    began = time.monotonic()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("recon").setLevel(logging.INFO)
    try:
        flags, entries = parse_flags(arguments)
        flags.began = began
        _run(flags, entries)
    except (InputError, ReconstructionError) as error:
        print(f"recon: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def _run(flags: Namespace, entries: dict[str, Any]) -> None:
    if flags.mode == "marker_sheet":
        from recon.capture.markers import write_marker_sheet

        write_marker_sheet(path := flags.output or Path("marker_sheet.pdf"))
        print(path)
        return

    from recon.cli.modes import mode_function
    from recon.experiment.cases import Experiment
    from recon.experiment.machine import choose_device, use_threads
    from recon.experiment.settings import settings_from

    use_threads(flags.threads)
    device, settings = choose_device(flags.device, flags.gpu), settings_from(entries)
    if len(flags.case) > 1 and "CASE_NAME" not in (root := settings.general.base_exp_dir):
        entries = entries | {"general.base_exp_dir": f"{root}/CASE_NAME"}
    for case in flags.case:
        experiment = Experiment(case, settings_from(entries))
        if (flags.mode != "train" or flags.is_continue or flags.ckpt_name) and experiment.folder.conf.is_file():
            recorded = read_conf(experiment.folder.conf)
            prefixes = "" if flags.mode == "train" else _REMEMBERED
            remembered = {key: value for key, value in recorded.items() if key.startswith(prefixes)}
            experiment = Experiment(case, settings_from(remembered | entries))
        mode_function(flags.mode)(experiment, flags, device)
        flags.began = time.monotonic()
