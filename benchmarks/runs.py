"""Running the real command, measuring it, and printing tables. Linux only."""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_RUNNER = Path(__file__).parents[1] / "exp_runner.py"
# A child's peak memory starts at its parent's, so a small process stands between this one and the command.
_METER = """
import resource, subprocess, sys, time
began = time.monotonic()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)
sys.exit(status)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gibibytes: float


def measure(*flags: object) -> Cost:
    command = [sys.executable, "-c", _METER, sys.executable, str(_RUNNER), *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode and "its mesh is kept" not in done.stderr:  # a failed verdict is a result too
        raise SystemExit(f"recon {' '.join(map(str, flags))} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


@dataclass(frozen=True)
class Run:
    folder: Path
    cost: Cost
    summary: dict[str, Any]


def train(folder: Path, case: object, *flags: object) -> Run:
    """A run that is already in `folder` is not repeated."""
    record = folder / "cost.json"
    if not record.is_file():
        record.write_text(json.dumps(vars(measure("--case", case, "--base_exp_dir", folder, *flags))))
    return Run(folder, Cost(**json.loads(record.read_text())), json.loads((folder / "summary.json").read_text()))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, each row as soon as it is known."""
    print(f"| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
