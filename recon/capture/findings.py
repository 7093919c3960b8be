"""What examining a case found, kept in the experiment folder."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from recon.capture.formats.parsing import parsing
from recon.capture.masks import Masks
from recon.capture.placement import Placement
from recon.capture.remembered import fingerprint
from recon.capture.settings import CaptureSettings
from recon.capture.views import Calibration
from recon.files import write_bytes


@dataclass(frozen=True)
class Findings:
    placement: Placement
    renumbered: bool  # whether photos and cameras pair in numerical order, not in plain string order


def findings_key(calibration: Calibration, masks: Masks, settings: CaptureSettings) -> str:
    """Changes with whatever the findings depend on."""
    files = [*(view.photo.path for view in calibration.views), *(mask.file.path for mask in masks.values())]
    # Rounded, since machines differ in the last digits of a decomposition.
    cameras = [
        (((view.intrinsics @ np.c_[view.rotation, view.centre]).round(3) + 0.0).tolist(), view.distortion)
        for view in calibration.views
    ]
    bounds = None if calibration.to_world is None else calibration.to_world.tolist()
    relevant = replace(settings, photo_megapixels=1, total_megapixels=1, object_height_mm=None)
    return fingerprint(files, cameras, bounds, [getattr(relevant, name) for name in CaptureSettings.__annotations__])


def write_findings(path: Path, key: str, findings: Findings) -> None:
    stored = {"key": key, "renumbered": findings.renumbered, "placement": asdict(findings.placement)}
    write_bytes(path, json.dumps(stored, indent=1, default=np.ndarray.tolist).encode())


def read_findings(path: Path, key: str) -> Findings | None:
    if not path.is_file():
        return None
    with parsing(path, "as a run wrote it. Delete it to have it written again"):
        stored = json.loads(path.read_bytes())
        if stored["key"] != key:
            return None
        parts: dict = {
            name: np.array(part) if isinstance(part, list) else part for name, part in stored["placement"].items()
        }
        return Findings(Placement(**parts), stored["renumbered"])
