"""The splits that a case states itself: NeRF-synthetic's three files, or the lists in nerfstudio's one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from recon.capture.capture import Capture
from recon.capture.formats import neus, transforms
from recon.capture.listing import folded
from recon.capture.settings import CaptureSettings
from recon.errors import InputError
from recon.finding.findings import Findings
from recon.finding.masked_case import MaskedCase
from recon.loading.assemble import assemble


def _is_read_as_transforms(case: Path, settings: CaptureSettings) -> bool:
    if settings.format == "auto":
        return neus.find(case, settings.render_cameras_name) is None
    return settings.format == "transforms"


def split_file(case: Path, settings: CaptureSettings, split: str) -> Path | None:
    """Returns the file of the split "val" or "test", if loading reads that of "train"."""
    return transforms.find_split(case, split) if _is_read_as_transforms(case, settings) else None


def load_split(case: Path, file: Path, settings: CaptureSettings, findings: Findings, part: slice) -> Capture:
    """Loads a `part` of the photos that `file` names, into the frame that was found for the training photos."""
    stated = transforms.read(case, file)
    trained = {view.photo.path for view in transforms.read(case, transforms.find(case) or file).views}
    calibration, masks = MaskedCase.of(case, stated, settings).read_as(findings.mask_meaning)
    if not (views := [view for view in calibration.views if view.photo.path not in trained][part]):
        raise InputError(f"{file} names only photos that are trained on. Give it others, or move it away.")
    return assemble(replace(calibration, views=views), masks, findings.placement, settings, findings.has_close_ups)


def listed_paths(case: Path, settings: CaptureSettings, split: str) -> list[str]:
    """Returns the photos that the case's transforms.json lists for the split "train", "val" or "test"."""
    file = transforms.find(case) if _is_read_as_transforms(case, settings) else None
    return [] if file is None else transforms.listed(file, split)


def views_at(paths: Sequence[str], names: Sequence[str]) -> list[int]:
    """Returns which of the photos `names` lie at such paths. A name lacks the folders that all photos share."""
    by_name = {folded(name.rpartition(".")[0]): view for view, name in enumerate(names)}
    by_name |= {folded(name): view for view, name in enumerate(names)}

    def view_at(path: PureWindowsPath) -> int | None:
        # The photo may have been converted since, or be named without its suffix.
        spellings = path.parts, (*path.parts[:-1], path.stem)
        tails = (folded("/".join(parts[start:])) for start in range(len(path.parts)) for parts in spellings)
        return next((by_name[tail] for tail in tails if tail in by_name), None)

    return sorted({view for path in paths if (view := view_at(PureWindowsPath(path))) is not None})
