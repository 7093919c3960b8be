"""What each mode that follows training costs, as a whole command, on a copy of a finished run.

python -m benchmarks.modes exp/armadillo/pet_peps armadillo [--only "export GLB"] [--threads N]
"""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.runs import measure, print_table

# `view` waits for its window to be closed, and `fit` has a benchmark of its own.
MODES = {
    "validate_mesh": "--mode validate_mesh",
    "validate_image": "--mode validate_image",
    "validate_image, full size": "--mode validate_image --image_resolution 1",
    "interpolate_0_1": "--mode interpolate_0_1",
    "export STL": "--mode export --height_mm 100 --output {scratch}/model.stl",
    "export hollow STL": "--mode export --height_mm 100 --hollow_mm 2 --output {scratch}/model.stl",
    "export 3MF": "--mode export --height_mm 100 --output {scratch}/model.3mf",
    "export GLB": "--mode export --output {scratch}/model.glb",
    "evaluate": "--mode evaluate",
}


def rows(run: Path, names: list[str], flags: list[str]) -> Iterator[list[str]]:
    with TemporaryDirectory() as scratch:
        copy = shutil.copytree(run, Path(scratch) / "run", ignore=shutil.ignore_patterns("earlier"))
        for name in names:
            own = [word.format(scratch=scratch) for word in MODES[name].split()]
            cost = measure(*flags, "--base_exp_dir", copy, *own)
            yield [name, f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}", f"{cost.gibibytes:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0], epilog="Other flags go to recon.")
    parser.add_argument("run", type=Path, help="the folder of a finished run, which is not changed")
    parser.add_argument("case", help="its case; evaluate needs one with a reference")
    parser.add_argument("--only", nargs="+", choices=MODES, default=list(MODES), metavar="ROW")
    asked, more = parser.parse_known_args()
    print_table(
        ["Mode", "Seconds", "CPU-seconds", "Peak GiB"], rows(asked.run, asked.only, ["--case", asked.case, *more])
    )
