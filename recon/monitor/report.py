"""report.html: one page about a run, which needs no other file and no network."""

import math
import re
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from recon.exporting.report import ExportReport, printing_rows, printing_warnings
from recon.files import write_bytes
from recon.mesh.frustums import frustums
from recon.model.pictures import Comparison
from recon.monitor.answers import Answers
from recon.monitor.charts import charts_of
from recon.monitor.coverage import Coverage
from recon.monitor.events import Curves
from recon.monitor.images import WORST_ERROR, encoded, error_colours, panels
from recon.printing.solid import NOTABLY_LOOSE, percent_text

_FLAG = re.compile(r"(?<!\S)(--set \S*[\w\]]|--\w+)")  # set as code, so that no line ends after its hyphens
_PICTURE_NAMES = {"photo": "Photo", "render": "Render", "normals": "Shape", "error": "Error"}
# By their keys in summary.json, in the order of a run.
_STAGE_NAMES = {
    "load": "Reading photos and cameras",
    "start": "Finding the rough shape",
    "train": "Refining shape and colour",
    "monitor": "Previews on the way",
    "save": "Saving checkpoints",
    "mesh": "Making the mesh",
    "judge": "Checking it against the photos",
    "validate": "Rendering the pictures",
    "report": "Preparing this page",
    "print": "Making the print file",
    "other": "Starting up, and the rest",
}


def write_report(
    path: Path,
    summary: Mapping[str, Any],
    coverage: Coverage | None,
    close_ups: Mapping[str, Comparison],
    curves: Curves,
    printed: ExportReport | None,
    conf: str,
) -> None:
    """`close_ups` are by their photos' names."""
    pages = Environment(loader=PackageLoader("recon.monitor", "page"), autoescape=True, undefined=StrictUndefined)
    seconds = summary["seconds"]
    page = pages.get_template("report.html").render(
        summary=summary,
        answers=Answers.of(summary),
        scene=coverage and _scene(coverage),
        stands=coverage and _stands(coverage),
        pictures={
            photo: {kind: b64encode(encoded(image, ".jpg")).decode() for kind, image in panels(view).items()}
            for photo, view in close_ups.items()
        },
        aspects={photo: view.mask.shape[1] / view.mask.shape[0] for photo, view in close_ups.items()},
        picture_names=_PICTURE_NAMES,
        worst_error=WORST_ERROR,
        error_colours=[
            f"#{colour.tobytes().hex()}" for colour in error_colours(np.linspace([0], WORST_ERROR, 9))[:, 0]
        ],
        charts=charts_of(curves),
        stages={name: seconds[stage] for stage, name in _STAGE_NAMES.items() if stage in seconds},
        conf=conf,
        split_at_flags=_FLAG.split,
        **_about_print(printed, summary["millimetres_per_unit"]),
    )
    write_bytes(path, page.encode(errors="replace"))


def _about_print(printed: ExportReport | None, millimetres_per_unit: float | None) -> dict[str, Any]:
    """Its faces and its share seen are left out, since the page gives each once."""
    if printed is None or printed.printing is None:
        return {}
    enlargement = printed.scale / (millimetres_per_unit or printed.scale)
    return {
        "printing": printing_rows(printed.printing),
        "print_warnings": printing_warnings(printed.printing),
        "edits": list(printed.edits),
        "pedestal_mm": printed.printing.pedestal_mm,
        "loose": printed.loose_share > NOTABLY_LOOSE and percent_text(printed.loose_share),
        "enlargement": not math.isclose(enlargement, 1, rel_tol=1e-3) and f"{100 * enlargement:.4g}%",
    }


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
