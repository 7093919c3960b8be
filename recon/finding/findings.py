"""What examining a case found, kept in the experiment folder."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from recon.capture.formats.parsing import parsing
from recon.capture.masks import Masks
from recon.capture.remembered import fingerprint
from recon.capture.settings import FINDING_SETTINGS, PRIOR_SETTINGS, CaptureSettings
from recon.capture.views import Calibration
from recon.files import write_bytes
from recon.finding.meaning import Meaning
from recon.placing.placement import Placement


@dataclass(frozen=True)
class Findings:
    placement: Placement
    renumbered: bool  # whether photos and cameras pair in numerical order, not in plain string order
    outlines: str | None = None  # the key of the masks that were found with it
    is_final: bool = False  # false where a new run may find more: the segmenter was out of reach, or not yet known
    mask_meaning: Meaning = "outline"
    has_close_ups: bool = True  # false for runs from when photos that were taken inside the bounds were left out


def findings_key(calibration: Calibration, masks: Masks, settings: CaptureSettings) -> str:
    """Changes with whatever the findings depend on."""
    relevant = replace(settings, photo_megapixels=1, total_megapixels=1, object_height_mm=None)
    names = [name for name in CaptureSettings.__annotations__ if name not in FINDING_SETTINGS + PRIOR_SETTINGS]
    values = [getattr(relevant, name) for name in names]
    # Runs store the key, so these join it only where they are set.
    return _key(calibration, masks, values + _finding_choices(settings))


def outlines_key(calibration: Calibration, settings: CaptureSettings) -> str:
    """Changes only with what found outlines depend on, so that other settings keep them and their corrections."""
    hints = {view.photo.path: hint for view in calibration.views if (hint := view.within or view.ignored)}
    table = settings.support or (None if settings.find_support else False)
    return _key(calibration, hints, [settings.sphere, table, *_finding_choices(settings)])


def _finding_choices(settings: CaptureSettings) -> list:
    """Those that are not the defaults. Where the segmenter's weights lie is no choice."""
    names = [name for name in FINDING_SETTINGS if name != "segmenter_folder"]
    return [(name, value) for name in names if (value := getattr(settings, name)) != getattr(CaptureSettings, name)]


def _key(calibration: Calibration, masks: Masks, values: list) -> str:
    files = [*(view.photo.path for view in calibration.views), *(mask.file.path for mask in masks.values())]
    # Rounded, since machines differ in the last digits of a decomposition.
    cameras = [
        (((view.intrinsics @ np.c_[view.rotation, view.centre]).round(3) + 0.0).tolist(), view.distortion)
        for view in calibration.views
    ]
    bounds = None if calibration.to_world is None else calibration.to_world.tolist()
    return fingerprint(files, cameras, bounds, values)


def write_findings(path: Path, key: str, findings: Findings) -> None:
    write_bytes(path, json.dumps({"key": key} | asdict(findings), indent=1, default=np.ndarray.tolist).encode())


def read_findings(path: Path, key: str | None = None) -> Findings | None:
    """Only if they were written for `key`, where one is given."""
    if not path.is_file():
        return None
    with parsing(path, "as a run wrote it. Delete it to have it written again"):
        stored = json.loads(path.read_bytes())
        if key not in (None, stored["key"]):
            return None
        parts: dict = {
            name: np.array(part) if isinstance(part, list) else part for name, part in stored["placement"].items()
        }
        later = {name: stored[name] for name in ("outlines", "is_final", "mask_meaning") if name in stored}
        return Findings(
            Placement(**parts), stored["renumbered"], has_close_ups=stored.get("has_close_ups", False), **later
        )
