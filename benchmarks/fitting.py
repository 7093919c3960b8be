"""PEPS's three tables, its plot of PSNR against parameters, and the speed of fitting, as docs/fitting.md shows them.

    python -m benchmarks.fitting DATA [PART ...] [--steps N] [--images NAME ...] [--meshes NAME ...]

DATA holds kodak/, chainmail/ and meshes/. Fits that are already in --runs are not repeated.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, mse_loss

from benchmarks.runs import print_table
from recon.config.confs import find_conf, read_conf
from recon.config.settings import settings_from
from recon.devices.choice import use_threads
from recon.encoding.peps import projections
from recon.fitting.images import Images
from recon.fitting.model import FittedModel
from recon.fitting.run import read_signal
from recon.fitting.scores import image_scores
from recon.fitting.settings import FitSettings
from recon.fitting.shape import MeshDistances
from recon.fitting.train import Signal, train
from recon.kernels.mlp import MlpPlan, mlp_loss
from recon.metrics.images import psnr
from recon.training.schedule import Schedule

# Each conf, with the paper's figure for it.
_KODAK = {"pe": 39.91, "lpe": 45.06, "ntc": 44.87, "grid": 45.30, "grid_peps": 47.72, "grid_pink": 47.83}
_KODAK |= {"ntc_peps": 48.02, "ntc_pink": 48.07, "grid_pink_small": 44.89}
_TEXTURES = {"lpe": 40.21, "ntc": 40.20, "grid": 41.25, "grid_peps": 41.23, "grid_pink": 41.44}
_TEXTURES |= {"ntc_peps": 41.79, "ntc_pink": 41.89, "grid_pink_small": 40.03}
_SDFS = {"pe": 0.952, "lpe": 0.956, "grid": 0.955, "grid_peps": 0.957, "hash": 0.637, "hash_peps": 0.788}
_SDFS |= {"multi_grid": 0.956, "multi_grid_peps": 0.957, "multi_hash": 0.957, "multi_hash_peps": 0.957}
_SWEEPS = {"resolution": [(16, 8), (32, 8), (64, 8), (128, 8)], "features": [(32, 8), (32, 16), (32, 32), (32, 64)]}
_WIDE_SHARE = 8  # a step of image_pe's wide decoder costs about this many of the others', so it gets that many fewer
_LONGER = 4  # the `long` part's steps over the tables'


def conf(name: str) -> FitSettings:
    return settings_from(read_conf(find_conf(f"fit/{name}"))).fit


@lru_cache(1)
def _signal(source: Path) -> Signal:
    return read_signal(source, FitSettings())


def _seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def _scores(signal: Signal, model: FittedModel) -> dict[str, Any]:
    if isinstance(signal, MeshDistances):
        return {"iou": signal.iou(model)}
    assert isinstance(signal, Images)
    pairs = {name: (pixels, signal.maps[name] / np.float32(255)) for name, pixels in signal.decode(model)}
    if not signal.is_set:
        return image_scores(*pairs.popitem()[1])
    maps = {name: psnr(*pair) for name, pair in pairs.items()}
    return {"psnr": fmean(maps.values()), "maps": maps}


class GridSampleModel(nn.Module):
    """An image_grid conf's model as it is usually written."""

    def __init__(self, model: FittedModel) -> None:
        super().__init__()
        table, settings = model.encoder.plan.tables[0], model.settings.encoder
        self.grid = nn.Parameter(torch.randn(1, table.channels, *table.resolution[::-1]) / 10)
        self.kept = projections(table.channels, settings.levels(0), settings.pink_alpha)
        sizes = [sum(len(own.channels) for own in self.kept), *model.plan.sizes[1:]]
        layers = [part for at in range(len(sizes) - 1) for part in (nn.Linear(*sizes[at : at + 2]), nn.GELU())]
        self.decoder = nn.Sequential(*layers[:-1])

    def forward(self, points: Tensor) -> Tensor:
        features = []
        for _, sinusoids, channels in self.kept:
            places = (
                torch.sin(2 * torch.pi * (sinusoids[0].turns * points + sinusoids[0].phase)) if sinusoids else points
            )
            grid = self.grid if len(channels) == self.grid.shape[1] else self.grid[:, channels]
            features.append(grid_sample(grid, places[None, None], align_corners=True)[0, :, 0])
        return self.decoder(torch.cat(features).T)


@dataclass(frozen=True)
class Bench:
    data: Path
    runs: Path
    steps: int
    images: Sequence[Path]
    meshes: Sequence[Path]

    def fit(self, source: Path, name: str, steps: int, size: tuple[int, int] | None = None) -> dict[str, Any]:
        record = self.runs / f"{source.stem}_{name}_{steps}{'_{}x{}'.format(*size) if size else ''}.json"
        if not record.is_file():
            signal, settings = _signal(source), conf(name)
            if size:
                encoder = replace(settings.encoder, resolutions=size[:1], features=size[1])
                settings = replace(settings, encoder=encoder, pixels_per_cell=0)
            train(FittedModel(settings, signal.domain), signal, Schedule(1))  # compiles
            torch.manual_seed(0)
            model = FittedModel(settings, signal.domain)
            seconds = _seconds(lambda: train(model, signal, Schedule(steps)))
            result = _scores(signal, model) | {"seconds": seconds, "parameters": model.parameter_count}
            record.write_text(json.dumps(result))
        return dict(json.loads(record.read_text()))

    def _kodak_rows(self, images: Sequence[Path], names: Sequence[str], steps: int) -> None:
        def rows() -> Iterator[Sequence[object]]:
            for name in names:
                fits = [
                    self.fit(path, f"image_{name}", steps // (_WIDE_SHARE if name == "pe" else 1)) for path in images
                ]
                means = [f"{fmean(own[key] or np.nan for own in fits):.{digits}f}" for key, digits in shown.items()]
                yield f"`image_{name}`", f"{fits[0]['parameters']:,}", f"{_KODAK[name]:.2f}", *means

        shown = {"psnr": 2, "ssim": 3, "flip": 3, "lsd": 2, "lpsd": 2, "seconds": 1}
        print_table(("Conf", "Parameters", "Paper's PSNR", "PSNR", "SSIM", "FLIP", "LSD", "LPSD", "CPU s"), rows())

    def kodak(self) -> None:
        self._kodak_rows(self.images, list(_KODAK), self.steps)

    def long(self) -> None:
        self._kodak_rows(self.images[-1:], ("grid", "grid_pink", "grid_pink_small"), _LONGER * self.steps)

    def textures(self) -> None:
        fits = {name: self.fit(self.data / "chainmail", f"texture_{name}", self.steps) for name in _TEXTURES}
        maps = [name.rpartition("_")[2] for name in fits["grid"]["maps"]]
        rows = (
            (
                f"`texture_{name}`",
                f"{own['parameters']:,}",
                *(f"{value:.2f}" for value in (_TEXTURES[name], own["psnr"], *own["maps"].values())),
            )
            for name, own in fits.items()
        )
        print_table(("Conf", "Parameters", "Paper's PSNR", "PSNR", *maps), rows)

    def sdf(self) -> None:
        fits = [{name: self.fit(path, f"sdf_{name}", self.steps) for name in _SDFS} for path in self.meshes]
        rows = (
            (f"`sdf_{name}`", f"{fits[0][name]['parameters']:,}", paper, *(f"{own[name]['iou']:.3f}" for own in fits))
            for name, paper in _SDFS.items()
        )
        print_table(("Conf", "Parameters", "Paper's armadillo", *(path.stem for path in self.meshes)), rows)

    def parameters(self) -> None:
        from matplotlib.figure import Figure

        names, axes = ("lpe", "grid", "grid_peps"), (figure := Figure((6, 4), layout="constrained")).subplots()
        sizes = dict.fromkeys(size for sweep in _SWEEPS.values() for size in sweep)
        fits = {
            (n, size): self.fit(self.images[-1], f"image_{n}", self.steps // 2, size) for n in names for size in sizes
        }
        rows = ((*size, *(f"{fits[name, size]['psnr']:.2f}" for name in names)) for size in sizes)
        print_table(("Resolution", "Features", *(f"`image_{name}`" for name in names)), rows)
        for colour, name in enumerate(names):
            for (varied, sweep), line in zip(_SWEEPS.items(), ("--", "-"), strict=True):
                curve = np.array([[fits[name, size][key] for size in sweep] for key in ("parameters", "psnr")])
                axes.semilogx(*curve, f"C{colour}o{line}", label=f"{name}, by {varied}")
        axes.set(xlabel="Parameters, with the decoder's", ylabel="PSNR, dB", title=self.images[-1].stem)
        axes.legend()
        figure.savefig(self.runs / "parameters.png")

    def decoder(self) -> None:
        """The decoder's kernel alone, against torch's layers: a loss and its gradients, for one batch."""
        plan, inputs, targets = MlpPlan((48, 64, 64, 64, 3), "gelu"), torch.randn(4096, 48), torch.rand(4096, 3)
        weights, inputs = (0.1 * torch.randn(plan.length)).requires_grad_(), inputs.requires_grad_()
        hidden = (part for sizes in pairwise(plan.sizes[:-1]) for part in (nn.Linear(*sizes), nn.GELU("tanh")))
        layers = nn.Sequential(*hidden, nn.Linear(*plan.sizes[-2:]))
        works = {
            "kernel": lambda: mlp_loss(plan, weights, inputs, targets, "l2").backward(),
            "nn.Sequential": lambda: mse_loss(layers(inputs), targets).backward(),
        }
        for name, work in works.items():
            print(f"{name}: {min(_seconds(work) for _ in range(30)) / len(inputs) * 1e9:.0f} ns a point")

    def _nanoseconds(self, name: str) -> list[float]:
        """A point: to fit here, to fit on grid_sample, and to decode on each. Each is the best of five."""
        signal, generator, steps = _signal(self.images[-1]), torch.Generator(), 100
        ours = FittedModel(conf(name), signal.domain)
        theirs, batch = GridSampleModel(ours), ours.settings.batch_size
        optimiser = torch.optim.Adam(theirs.parameters(), fused=True)
        points = signal.draw(steps * batch, generator)[0]

        def fit_theirs() -> None:
            for _ in range(steps):
                inputs, targets = signal.draw(batch, generator)
                optimiser.zero_grad()
                mse_loss(theirs(inputs), targets).backward()
                optimiser.step()

        decode_theirs = torch.no_grad()(lambda: [theirs(chunk) for chunk in points.split(batch)])
        works = lambda: train(ours, signal, Schedule(steps)), fit_theirs, lambda: ours(points), decode_theirs
        return list(np.min([[_seconds(work) for work in works] for _ in range(5)], 0) / len(points) * 1e9)

    def speed(self) -> None:
        times = {name: self._nanoseconds(name) for name in ("image_grid", "image_grid_peps", "image_grid_pink")}
        added = {name: f"{own[2] / times['image_grid'][2] - 1:+.0%}" for name, own in times.items()}
        rows = (
            (f"`{name}`", *(f"{a:.0f} against {b:.0f}: {b / a:.1f} ×" for a, b in (own[:2], own[2:])), added[name])  # noqa: RUF001
            for name, own in times.items()
        )
        print_table(("Conf", "Fitting, ns a point", "Decoding, ns a point", "Decoding over the grid's"), rows)


def _files(folder: Path, names: Sequence[str] | None, suffix: str) -> list[Path]:
    return [folder / f"{name}{suffix}" for name in names] if names else sorted(folder.glob(f"*{suffix}"))


def main() -> None:
    parts = ("kodak", "long", "textures", "sdf", "parameters", "speed", "decoder")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(parts)}; all by default")
    parser.add_argument(
        "--steps", type=int, default=7000, help="of each fit; the default takes about an hour of one core"
    )
    parser.add_argument("--images", nargs="+", metavar="NAME", help="of kodak/; parts that need one take the last")
    parser.add_argument("--meshes", nargs="+", metavar="NAME", help="of meshes/")
    parser.add_argument("--runs", type=Path, default=Path("exp/benchmarks/fitting"))
    parser.add_argument("--threads", type=int)
    flags = parser.parse_args()
    if unknown := set(flags.parts) - set(parts):
        parser.error(f"There is no part {unknown.pop()}.")
    use_threads(flags.threads)
    flags.runs.mkdir(parents=True, exist_ok=True)
    images, meshes = (
        _files(flags.data / "kodak", flags.images, ".png"),
        _files(flags.data / "meshes", flags.meshes, ".obj"),
    )
    bench = Bench(flags.data, flags.runs, flags.steps, images, meshes)
    for part in flags.parts or parts:
        print(f"\n## {part}\n", flush=True)
        getattr(bench, part)()


if __name__ == "__main__":
    main()
