"""The comparison of the PET-NeuS paper, at sizes that one core can train: a table, and the meshes side by side.

    python -m benchmarks.papers [METHOD ...] [--case clay_bust] [--seconds 240] [--runs exp/benchmarks] [--picture FILE]

All start from a sphere, with NeuS's sampler and its colour, eikonal and mask losses. Finished runs are reused.
"""

import argparse
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image, ImageDraw, ImageOps

from benchmarks.figures import shaded
from benchmarks.reconstruction import SURFACE, Bench
from benchmarks.runs import print_table
from recon.capture.cases import find_case
from recon.loading.load import load_capture

_COMMON = {
    "train.end_iter": "null",
    "train.batch_size": 192,
    "train.learning_rate": 4e-3,
    "train.mask_weight": 0.5,
    "train.val_freq": 10**6,
    "train.val_mesh_freq": 10**6,
    "model.neus_renderer.n_samples": 12,
    "model.neus_renderer.n_importance": 8,
    "model.neus_renderer.up_sample_steps": 2,
    "model.neus_renderer.n_outside": 0,
    "model.sdf_network.d_hidden": 64,
    "model.sdf_network.d_out": 17,
    "model.rendering_network.d_hidden": 64,
    "model.rendering_network.n_layers": 2,
    "mesh.resolution": 192,
}
_MLP = {"model.sdf_network.n_layers": 4, "model.sdf_network.skip_in": [2]}
_OCTAVES = {"model.sdf_network.multires": 4, "model.sdf_network.displacement_multires": 4}
_PLANES = {"model.sdf_network.n_layers": 2, "model.encoder.features": 8, "model.encoder.sum_planes": True}
_PET = _PLANES | {"model.encoder.resolutions": [64] * 4, "model.encoder.windows": [8, 4, 2, 0]}
METHODS = {  # each one's conf, and what makes it small
    "NeuS": ("neus", _MLP),
    "VolSDF": ("volsdf", _MLP),
    "HF-NeuS": ("hf_neus", _MLP | _OCTAVES),
    "tri-planes": ("triplane", _PLANES | {"model.encoder.resolutions": [64]}),
    "PET-NeuS": ("pet_neus", _PET),
    "PET-NeuS with PEPS": ("pet_neus", _PET | {"model.encoder.peps": True, "model.encoder.peps_levels": [0, 0, 0, 3]}),
}
_FRONT = (0.5, -1, -0.3)


def picture(case: Path, meshes: dict[str, trimesh.Trimesh], path: Path) -> None:
    capture = load_capture(case)
    cameras = capture.cameras.transformed(capture.to_world)
    camera = cameras.select([int((cameras.centres @ _FRONT).argmax())])
    tiles = {name: ImageOps.expand(shaded(mesh, camera), 30, "white") for name, mesh in meshes.items()}
    rows, columns = np.nonzero(np.asarray(next(iter(tiles.values())))[..., 0] < 255)
    box = np.array([columns.min() - 8, rows.min() - 30, columns.max() + 8, rows.max() + 8]).tolist()
    labelled = [tile.crop(box) for tile in tiles.values()]
    for name, tile in zip(tiles, labelled, strict=True):
        ImageDraw.Draw(tile).text((tile.width / 2, 4), name, "black", anchor="mt", font_size=16)
    Image.fromarray(np.hstack(labelled)).save(path, quality=88)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(METHODS))
    parser.add_argument("--case", default="clay_bust")
    parser.add_argument("--seconds", type=float, default=240)
    parser.add_argument("--runs", type=Path, default=Path("exp/benchmarks"))
    parser.add_argument("--picture", type=Path)
    options = parser.parse_args()
    bench, truth = Bench(options.runs, ["--threads=1"]), np.load(find_case(options.case) / "truth.npz")
    meshes, rows = {"the truth": trimesh.Trimesh(truth["vertices"], truth["faces"])}, []
    for name in options.methods:
        conf, sizes = METHODS[name]
        flags = [f"--set={key}={value}" for key, value in (_COMMON | sizes).items()]
        run = bench.run(options.case, f"paper {name}", f"--conf={conf}", f"--time_budget={options.seconds}", *flags)
        facts = f"{run.summary['sdf_parameters']:,}", run.summary["steps"], f"{run.cost.cpu_seconds:.0f}"
        rows.append((name, *facts, *bench.surface(options.case, run)))
        meshes[name] = trimesh.load_mesh(run.folder / "mesh.ply")
    print_table(("Method", "SDF parameters", "Steps", "CPU-s", *SURFACE), rows)
    if options.picture:
        picture(find_case(options.case), meshes, options.picture)


if __name__ == "__main__":
    main()
