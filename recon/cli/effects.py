"""Settings that are given after training, and that the mode at hand cannot obey."""

import logging
from collections.abc import Collection

from recon.config.settings import PLACE_KEYS, Request, entries_of, settings_from
from recon.errors import InputError
from recon.experiment.cases import Experiment

log = logging.getLogger(__name__)

# They change neither the photos nor the surface.
_FREE = ("dataset.check_cameras", "dataset.object_cameras_name", *PLACE_KEYS)
_SIZE_AND_STANCE = (
    "dataset.up",
    "dataset.millimetres_per_unit",
    "dataset.object_height_mm",
    "dataset.marker_ruler_mm",
    "dataset.depth_unit_mm",
)
_PICTURES = ("train.validate_resolution_level",)
# By the start of the mode's name, the starts of the keys that it reads.
_OBEYED = {
    "validate_mesh": ("mesh.",),
    "validate_image": _PICTURES,
    "interpolate": _PICTURES,
    "export": ("export.", *_SIZE_AND_STANCE),
    "evaluate": ("evaluate.", "train.hold_out", "train.test_photos"),
    "view": ("export.", *_SIZE_AND_STANCE),
}


def check_effects(experiment: Experiment, request: Request, mode: str, typed: Collection[str]) -> None:
    """Refuses another `dataset`, which a user would take to be in the result, and names idle keys among `typed`."""
    obeyed = next((keys for start, keys in _OBEYED.items() if mode.startswith(start)), None)
    if obeyed is None or not experiment.folder.conf.is_file():
        return
    trained, asked = (
        dict(entries_of(each)) for each in (settings_from(experiment.folder.recorded()), experiment.settings)
    )
    idle = [key for key in asked if asked[key] != trained[key] and not key.startswith(("general.", *_FREE, *obeyed))]
    named = {*request.conf, *request.overrides}
    for key in idle:
        if key in named and key.startswith("dataset.") and key not in _SIZE_AND_STANCE:
            raise InputError(
                f"{key} shapes training, and the run in {experiment.folder.root} was trained with {trained[key]}. "
                f"Train again with {asked[key]}, or give --mode {mode} the run's own value."
            )
    if keys := [key for key in idle if key in typed]:
        log.warning("%s has no effect on --mode %s.", ", ".join(keys), mode)
