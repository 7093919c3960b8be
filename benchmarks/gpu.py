"""Runs the GPU tests, then times each conf on the first CUDA device and scores it beside the same conf on the CPU.

python -m benchmarks.gpu [--case dtu_scan24] [--runs exp/benchmarks_gpu]

Exits with 1 if a test fails or a limit is passed. Nothing else may use the device meanwhile.
"""

import argparse
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from benchmarks.reconstruction import Bench
from benchmarks.runs import Run, print_table

_ROOT = Path(__file__).parents[1]
_MOST_SECONDS = {"pet_peps": 20, "quality": 60}
_MOST_GIBIBYTES = 8


def _on_gpu(runs: Path, case: str, conf: str) -> tuple[Run, float]:
    """A fresh run, and the most device memory that it took, CUDA's own included."""
    shutil.rmtree(runs := runs / "cuda" / conf, ignore_errors=True)
    flags = ["--device=cuda", f"--conf={conf}"]
    # A short run fills the cache of kernels, and shows any warning that kernels or graphs are not in use.
    short = [f"--case={case}", f"--base_exp_dir={runs / 'short'}", "--end_iter=60", "--mesh_resolution=64"]
    subprocess.run([sys.executable, _ROOT / "exp_runner.py", *flags, *short], check=True)
    least = before = torch.cuda.mem_get_info()[0]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(Bench(runs, flags).run, case, "timed")
        while not running.done():
            least = min(least, torch.cuda.mem_get_info()[0])
            time.sleep(0.02)
    return running.result(), (before - least) / 2**30


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", default="dtu_scan24")
    parser.add_argument("--runs", type=Path, default=Path("exp/benchmarks_gpu"))
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch sees no CUDA device")
    tests = subprocess.run([sys.executable, "-m", "pytest", "-rs", "tests/gpu/test_hardware.py"], cwd=_ROOT)
    misses, rows = ["a test"] * bool(tests.returncode), []
    cpu = Bench(options.runs / "cpu", ["--device=cpu"])
    for conf, limit in _MOST_SECONDS.items():
        run, gibibytes = _on_gpu(options.runs, options.case, conf)
        misses += [f"{conf}'s {limit} s"] * (run.cost.seconds > limit)
        misses += [f"{conf}'s {_MOST_GIBIBYTES} GiB"] * (gibibytes >= _MOST_GIBIBYTES)
        stages = ", ".join(f"{name} {seconds:.1f}" for name, seconds in run.summary["seconds"].items())
        errors = (cpu.surface(options.case, own)[0] for own in (run, cpu.run(options.case, conf, f"--conf={conf}")))
        rows.append((f"`{conf}`", f"{run.cost.seconds:.1f}", stages, f"{gibibytes:.1f}", *errors))
    print(f"\n{options.case} on {torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print_table(("Conf", "Seconds", "By stage", "Device GiB", "Error, mm", "Error on the CPU, mm"), rows)
    print(f"\nMissed: {'; '.join(misses) or 'nothing'}.")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
