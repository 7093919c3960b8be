"""The lens models against COLMAP's own, which runs in another process."""

from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks.colmap_files import write_lens_samples
from recon.geometry.lens import POLYNOMIAL
from recon.geometry.lens_models import MODELS
from recon.posing.apart import call_apart

PERSPECTIVE = sorted(set(MODELS) - {POLYNOMIAL, "EQUIRECTANGULAR"})


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    if find_spec("pycolmap") is None:
        pytest.skip("pycolmap has no build for this machine")
    call_apart(write_lens_samples, PERSPECTIVE, folder := tmp_path_factory.mktemp("lenses"))
    return folder


@pytest.mark.parametrize("name", PERSPECTIVE)
def test_a_model_is_colmaps(samples, name):
    model, theirs = MODELS[name], np.load(samples / f"{name}.npz")
    points, coefficients = theirs["points"], tuple(theirs["coefficients"])
    assert (model.number, model.parameters) == (theirs["number"], theirs["parameters"])
    np.testing.assert_allclose(model.apply(points, coefficients), theirs["applied"], atol=1e-9)
    np.testing.assert_allclose(model.remove(points, coefficients), theirs["removed"], atol=1e-7)


def test_no_direction_is_seen_beyond_a_fold():
    """r (1 - 0.8 r²) never passes 0.430."""
    ideal = MODELS["SIMPLE_RADIAL"].remove(np.array([[0, 0], [0.4, 0], [0, 0.44]]), (-0.8,))
    np.testing.assert_allclose(ideal, [[0, 0], [0.5, 0], [np.nan, np.nan]], atol=1e-9)
