import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from recon.printing.upright_box import UprightBox, size_text


@given(st.floats(-np.pi, np.pi))
def test_the_size_is_the_same_however_the_object_is_turned(angle):
    turn = trimesh.transformations.compose_matrix(angles=[0, 0, angle], translate=[4e6, -50, 7])
    box = UprightBox.around(trimesh.creation.box([127, 204, 140]).apply_transform(turn).vertices)
    assert box.size == pytest.approx([204, 127, 140], abs=1e-3)
    assert np.sin(2 * (box.turn - angle)) == pytest.approx(0, abs=1e-5) and abs(box.turn) <= np.pi / 4


def test_the_sides_are_labelled():
    assert size_text([204.04, 127, 140]) == "204.0 long x 127.0 wide x 140.0 high, in mm"
