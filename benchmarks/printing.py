"""Exports finished runs with the real command, checks the files, and prints the table of docs/printing.md.

    python -m benchmarks.printing demo armadillo [--base_exp_dir exp/CASE_NAME/fast]

Needs Linux, the `evaluate` and `texture` extras, and the programs that benchmarks/check_export.py names.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from trimesh import transform_points

from benchmarks.check_export import faults
from benchmarks.runs import measure, print_table
from recon.capture.capture import Capture
from recon.config.settings import settings_from
from recon.experiment.cases import Experiment
from recon.metrics.geometry import Geometry, read_geometry, sample
from recon.metrics.queries import MeshQueries

_HEIGHT_MM, _WALL_MM, _SAMPLES = 80, 2, 100_000
_FLAGS = {
    "solid.stl": [],
    "hollow.stl": [f"--hollow_mm={_WALL_MM}"],
    "light.stl": ["--max_faces=200000"],
    "model.glb": [],
}
_COLUMNS = (
    "Case",
    "CPU-s: solid, hollow, 200k, GLB",
    "GiB",
    "Height error",
    "Walls within 10%",
    "At 200k: mm",
    "In mesh.ply's units",
    "Faults",
)


@dataclass(frozen=True)
class Export:
    path: Path
    report: dict[str, Any]
    seconds: float
    gibibytes: float

    @classmethod
    def run(cls, experiment: Experiment, path: Path, flags: list[str]) -> "Export":
        run = f"--case={experiment.case}", f"--base_exp_dir={experiment.folder.root}"
        cost = measure("--mode=export", f"--output={path}", f"--height_mm={_HEIGHT_MM}", *run, *flags)
        return cls(path, json.loads(Path(f"{path}.json").read_bytes()), cost.cpu_seconds, cost.gibibytes)

    @property
    def from_world(self) -> np.ndarray:
        return np.array(self.report["world_to_file"])


def seen_distances(mesh: Geometry, capture: Capture, export: Export) -> np.ndarray:
    """From the surface of mesh.ply that three cameras saw, half a millimetre or more above the base, to the file's."""
    in_sphere = mesh.transformed(np.linalg.inv(capture.to_world))
    points = sample(in_sphere, _SAMPLES).points
    points = points[MeshQueries(in_sphere).seen(points, capture.cameras, 3)]
    points = transform_points(points, export.from_world @ capture.to_world)
    points = points[points[:, 2] > export.report["pedestal_mm"] + 0.5]
    return MeshQueries(read_geometry(export.path)).nearest(points).distances


def wall_thicknesses(hollow: Export, solid: Export) -> np.ndarray:
    """From the cavity's surface, away from the drains, to the solid export's."""
    outer = read_geometry(solid.path).transformed(hollow.from_world @ np.linalg.inv(solid.from_world))
    points = sample(read_geometry(hollow.path), _SAMPLES).points
    points = points[np.linalg.norm(points[:, None] - hollow.report["drains_mm"], axis=2).min(axis=1) > 8]
    depths = MeshQueries(outer).nearest(points).distances
    return depths[depths > _WALL_MM / 4]


def table_row(experiment: Experiment, folder: Path) -> list[str]:
    exports = [Export.run(experiment, folder / f"{experiment.name}_{name}", flags) for name, flags in _FLAGS.items()]
    solid, hollow, light, _ = exports
    heights = np.array([np.ptp(read_geometry(export.path).vertices[:, 2]) for export in (solid, hollow, light)])
    distance = seen_distances(read_geometry(experiment.folder.mesh), experiment.capture(), light).mean()
    files = [*(export.path for export in exports), experiment.folder.root / "print.3mf"]
    return [
        f"`{experiment.name}`",
        ", ".join(f"{export.seconds:.0f}" for export in exports),
        f"{max(export.gibibytes for export in exports):.1f}",
        f"{np.abs(heights / _HEIGHT_MM - 1).max():.3%}",
        f"{np.mean(np.abs(wall_thicknesses(hollow, solid) / _WALL_MM - 1) < 0.1):.1%}",
        f"{distance:.3f}",
        f"{distance / np.linalg.norm(light.from_world[0, :3]):.2g}",
        "; ".join(f"{path.name}: {fault}" for path in files for fault in faults(path)) or "none",
    ]


def _recalled(case: str, place: dict[str, str]) -> Experiment:
    return Experiment(case, settings_from(Experiment(case, settings_from(place)).folder.recorded() | place))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--base_exp_dir", default="exp/CASE_NAME/pet_peps")
    parser.add_argument("--keep", help="a folder for the exported files")
    flags = parser.parse_args()
    place = {"general.base_exp_dir": flags.base_exp_dir}
    with TemporaryDirectory() as scratch:
        print_table(_COLUMNS, (table_row(_recalled(case, place), Path(flags.keep or scratch)) for case in flags.cases))


if __name__ == "__main__":
    main()
