"""report.html: one page about a run, which needs no other file and no network."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from recon.exporting.report import ExportReport
from recon.files import write_bytes
from recon.mesh.frustums import frustums
from recon.model.pictures import Comparison
from recon.monitor.coverage import Coverage
from recon.monitor.events import Curves
from recon.monitor.images import encoded, panels
from recon.printing.solid import NOTABLY_LOOSE

_CHARTS = {
    "Loss/loss": "Loss",
    "Statistics/psnr": "PSNR, dB",
    "Statistics/patch_correlation": "Correlation between photos",
    "Statistics/rays_per_second": "Rays a second",
}
_CHART_POINTS = 300


@dataclass(frozen=True)
class _Chart:
    title: str
    points: str  # in a square of side 100, as SVG lists them
    least: float
    most: float
    last: float


def size_text(summary: Mapping[str, Any]) -> str:
    unit = summary["millimetres_per_unit"]
    return " x ".join(f"{side * (unit or 1):.4g}" for side in summary["size"]) + (" mm" if unit else " units")


def write_report(
    path: Path,
    name: str,
    summary: Mapping[str, Any],
    coverage: Coverage | None,
    comparisons: Mapping[str, Comparison],
    curves: Curves,
    printed: ExportReport | None,
    conf: str,
) -> None:
    pages = Environment(loader=PackageLoader("recon.monitor", "page"), autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("report.html").render(
        name=name,
        summary=summary,
        size=size_text(summary),
        scene=coverage and _scene(coverage),
        stands=coverage and _stands(coverage),
        views={
            photo: {kind: b64encode(encoded(image, ".jpg")).decode() for kind, image in panels(view).items()}
            for photo, view in comparisons.items()
        },
        charts=[_chart(title, curves, tag) for tag, title in _CHARTS.items() if tag in next(iter(curves.values()), ())],
        printing=printed and printed.to_text().rpartition(printed.file)[2].strip("\n"),
        loose=printed and printed.loose_share > NOTABLY_LOOSE and f"{printed.loose_share:.0%}",
        conf=conf,
    )
    write_bytes(path, page.encode(errors="replace"))


def _scene(coverage: Coverage) -> dict[str, Any]:
    """What viewer.js draws, with the object inside the unit sphere. Arrays are little-endian, in base 64."""
    placement = coverage.placement
    centre = (placement.vertices.min(0) + placement.vertices.max(0)) / 2
    radius = np.linalg.norm(placement.vertices - centre, axis=1).max()
    points, lines = frustums(placement.cameras)
    arrays = {
        "positions": np.rint((placement.vertices - centre) / radius * 32767).astype("<i2"),
        "normals": np.rint(coverage.normals * 127).astype("i1"),
        "colours": np.column_stack([coverage.colours, 255 * coverage.seen]).astype("u1"),
        "faces": coverage.faces.astype("<u4"),
        "cameras": ((points[lines] - centre) / radius).astype("<f4"),
    }
    front = (placement.cameras.centres[0] - centre) / radius
    texts = {name: b64encode(array.tobytes()).decode() for name, array in arrays.items()}
    return texts | {"up": placement.up.tolist(), "front": front.tolist()}


def _stands(coverage: Coverage) -> list[tuple[float, float, bool]]:
    """Each camera on a map seen from above, in degrees from straight overhead, and whether it is below the middle."""
    around, above = coverage.bearings
    places = (90 - np.abs(above)) * np.exp(-1j * np.radians(around))
    return list(zip(places.real.round(1), places.imag.round(1), above < 0, strict=True))


def _chart(title: str, curves: Curves, tag: str) -> _Chart:
    steps, values = np.array([(step, row[tag]) for step, row in curves.items()]).T
    across, up = 100 * steps / steps[-1], 100 * (values.max() - values) / (np.ptp(values) or 1)
    pairs = np.column_stack([across, up])[:: 1 + len(steps) // _CHART_POINTS]
    return _Chart(title, " ".join(f"{x:.1f},{y:.1f}" for x, y in pairs), values.min(), values.max(), values[-1])
