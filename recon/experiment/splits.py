"""Which photos a run trains on, which it is tested on, and which one shows its progress."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from recon.capture.capture import Capture
from recon.capture.listing import folded, some_of
from recon.capture.remembered import FINDINGS_NAME
from recon.capture.settings import FEWEST_PHOTOS
from recon.errors import InputError
from recon.experiment.cases import Experiment
from recon.finding.findings import read_findings
from recon.loading.splits import listed_paths, load_split, split_file, views_at

log = logging.getLogger(__name__)

SPLIT_SETTINGS = ("train.hold_out", "train.hold_out_first", "train.train_photos", "train.test_photos")


@dataclass(frozen=True)
class Split:
    """The photos that a run in progress keeps."""

    training: Capture
    numbers: Sequence[int]  # of the training photos, among all of the case's
    validation: Capture  # the one photo whose view is rendered again and again
    validation_number: int | None  # None for a photo of transforms_val.json

    @classmethod
    def of(cls, experiment: Experiment, capture: Capture, views: list[int], cache: Path) -> "Split":
        """`views` are the ones to train on, and `cache` is where `capture` was loaded."""
        training = capture if views == list(range(len(capture))) else capture.select(views)
        if (asked := experiment.settings.train.val_photo) is not None:
            number = views_named([asked], capture.names, "train.val_photo")[0]
        elif (own := _first_of_val_file(experiment, cache)) is not None:
            return cls(training, views, own, None)
        else:
            unseen = _listed(experiment, capture, "val") or held_out_views(experiment, capture)
            number = (unseen or views)[0]
        return cls(training, views, capture.select([number]), number)


def views_named(entries: Sequence[int | str], names: Sequence[str], key: str) -> list[int]:
    """Returns the photos that the setting `key` gives by number, by name with or without a suffix, or by pattern."""
    spellings = [(folded(name), folded(name.rpartition(".")[0])) for name in names]

    def matches(entry: int | str) -> list[int]:
        if isinstance(entry, str):
            text = folded(entry).replace("\\", "/")
            exact = [view for view, own in enumerate(spellings) if text in own]
            like = (view for view, own in enumerate(spellings) if any(fnmatchcase(each, text) for each in own))
            # A single value that is given with --set stays text.
            if (found := exact or list(like)) or not text.isdecimal():
                return found
        return [int(entry)] if 0 <= int(entry) < len(names) else []

    found = {entry: matches(entry) for entry in entries}
    if absent := [entry for entry, views in found.items() if not views]:
        raise InputError(
            f"{key} gives {some_of(absent)}, but no such photo was loaded. The photos are {some_of(names)}. "
            f"Give their names, or their numbers from 0 to {len(names) - 1}."
        )
    return sorted({view for views in found.values() for view in views})


def training_views(experiment: Experiment, capture: Capture) -> list[int]:
    """Returns the photos that a new run trains on."""
    settings = experiment.settings.train
    named = views_named(settings.train_photos, capture.names, "train.train_photos")
    tested = views_named(settings.test_photos, capture.names, "train.test_photos")
    if both := sorted(set(named) & set(tested)):
        raise InputError(
            f"train.train_photos and train.test_photos both give {some_of(capture.names[view] for view in both)}. "
            "Keep each photo in one list."
        )
    offered = named or _listed(experiment, capture, "train") or range(len(capture))
    views = sorted(set(offered) - set(tested) - set(settings.held_out(len(capture))))
    if len(views) < FEWEST_PHOTOS:
        raise InputError(
            f"Only {len(views)} of the {len(capture)} photos are left to train on, and {FEWEST_PHOTOS} are needed. "
            "Raise train.hold_out, add to train.train_photos, or take from train.test_photos."
        )
    if len(views) < len(capture):
        names = some_of(capture.names[view] for view in views)
        log.info("Training on %d of the %d photos: %s.", len(views), len(capture), names)
    return views


def held_out_views(experiment: Experiment, capture: Capture, split: str = "test") -> list[int]:
    """Returns the photos that the settings, or else the case's own lists, set aside for scoring."""
    settings = experiment.settings.train
    named = {*views_named(settings.test_photos, capture.names, "train.test_photos"), *settings.held_out(len(capture))}
    if views := sorted(named) or _listed(experiment, capture, split):
        return views
    trained = views_named(settings.train_photos, capture.names, "train.train_photos")
    trained = trained or _listed(experiment, capture, "train")
    return sorted(set(range(len(capture))) - set(trained)) if trained else []


def holds_photos_out(experiment: Experiment, split: str) -> bool:
    """Whether the settings or the case keep photos from training. It is known before they are loaded."""
    settings = experiment.settings.train
    is_asked = settings.names_test_photos or settings.train_photos
    return bool(is_asked or own_split_file(experiment, split) or _listed_paths(experiment, "train"))


def own_split_file(experiment: Experiment, split: str) -> Path | None:
    """Returns the case's transforms_test.json or transforms_val.json, if transforms_train.json is trained on."""
    return split_file(experiment.source(), experiment.settings.dataset, split) if experiment.given is None else None


def load_own_split(experiment: Experiment, file: Path, cache: Path, part: slice) -> Capture:
    """Loads a `part` of the photos in such a file. `cache` is where the training photos were loaded."""
    if (findings := read_findings(cache / FINDINGS_NAME)) is None:
        raise InputError(f"{cache / FINDINGS_NAME} is missing. Repeat the command with the run's own dataset settings.")
    return load_split(experiment.source(), file, experiment.settings.dataset, findings, part)


def _first_of_val_file(experiment: Experiment, cache: Path) -> Capture | None:
    """Training does not need the file, so a fault in it stops nothing."""
    if (file := own_split_file(experiment, "val")) is None:
        return None
    try:
        return load_own_split(experiment, file, cache, slice(1))
    except InputError as error:
        log.info("%s gives no validation view. %s", file.name, error)
        return None


def _listed_paths(experiment: Experiment, split: str) -> list[str]:
    return listed_paths(experiment.source(), experiment.settings.dataset, split) if experiment.given is None else []


def _listed(experiment: Experiment, capture: Capture, split: str) -> list[int]:
    return views_at(_listed_paths(experiment, split), capture.names)
