"""The share of each stage's work that runs on one thread, which more cores cannot speed up. Linux only.

    python -m benchmarks.threads WORK CASE [CONF]

It trains on all cores, which should be idle, and looks every few milliseconds at how many threads are running.
Threads that wait are made to sleep at once, so that spinning does not pass for work.
Run it twice, since the first run compiles the kernels.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.runs import print_table

_PAUSE = 0.01
_NO_SPINNING = {"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": "0"}
_PARTS_OF_LOADING = {"Finding the poses": "posing", "Finding the object": "finding"}


def _threads(process: int) -> Iterator[tuple[str, bool, float]]:
    """Of a process and its children: each one's ID, whether it is running, and its CPU-seconds."""
    with suppress(OSError):  # it has ended
        for task in Path(f"/proc/{process}/task").iterdir():
            with suppress(OSError):
                state = (task / "stat").read_bytes().rpartition(b")")[2].split()[0]
                yield task.name, state == b"R", int((task / "schedstat").read_bytes().split()[0]) / 1e9
                for child in (task / "children").read_bytes().split():
                    yield from _threads(int(child))


def watch(command: list[str], stage: Path) -> tuple[Counter[str], Counter[str]]:
    """CPU-seconds by the stage that the file names: all, and those that were spent while no other thread ran."""
    total, alone, before = Counter[str](), Counter[str](), dict[str, float]()
    with subprocess.Popen(command, env=os.environ | _NO_SPINNING) as process:
        while process.poll() is None:
            name, threads = stage.read_text(), list(_threads(process.pid))
            spent = sum(seconds - before.get(thread, 0) for thread, _, seconds in threads)
            before |= {thread: seconds for thread, _, seconds in threads}
            total[name] += spent
            alone[name] += spent * (sum(is_running for _, is_running, _ in threads) < 2)
            time.sleep(_PAUSE)
    if process.returncode:
        raise SystemExit(process.returncode)
    return total, alone


def _train(stage: Path, case: str, conf: str) -> None:
    """As `recon.reconstruct` does, but naming each stage in a file."""
    import recon.api as api

    names = ["other"]

    def announce() -> None:
        (written := stage.with_suffix(".next")).write_text(names[-1])
        written.replace(stage)

    class Announcing(api.Clock):
        @contextmanager
        def stage(self, name: str) -> Iterator[None]:
            names.append(name)
            announce()
            with super().stage(name):
                yield
            names.pop()
            announce()

    class Listening(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            for start, part in _PARTS_OF_LOADING.items():
                if record.getMessage().startswith(start):
                    names[-1] = f"load, from {part} on"
                    announce()

    (log := logging.getLogger("recon")).setLevel(logging.INFO)
    log.addHandler(Listening())
    announce()
    api.use_threads(os.cpu_count())
    experiment = api._experiment(case, stage.parent / "run", conf, {}, recall=False)
    api.train(experiment, api.choose_device("cpu"), api.Start(), Announcing(), [])


def main() -> None:
    if len(sys.argv) not in (3, 4):
        raise SystemExit(__doc__)
    work, case, conf = (*sys.argv[1:], "pet_peps")[:3]
    Path(work).mkdir(parents=True, exist_ok=True)
    (stage := Path(tempfile.mkdtemp(dir=work)) / "stage").write_text("imports")
    code = "import sys; from benchmarks.threads import Path, _train; _train(Path(sys.argv[1]), *sys.argv[2:])"
    total, alone = watch([sys.executable, "-c", code, str(stage), case, conf], stage)
    total["all"], alone["all"] = total.total(), alone.total()
    rows = ((name, f"{spent:.1f}", f"{alone[name] / spent:.0%}") for name, spent in total.items() if spent)
    print_table(("Stage", "CPU-seconds", "On one thread"), rows)


if __name__ == "__main__":
    main()
