"""From any function with the right zero level to a distance."""

import numpy as np
import torch

from recon.stereo.solid import main_pieces, redistance, tidied


def _ball(radius, centre=(19.3, 20.1, 18.6)):
    return (np.linalg.norm(np.indices((40,) * 3).transpose(1, 2, 3, 0) - centre, axis=3) - radius).astype(np.float32)


def test_a_warped_distance_becomes_the_true_one():
    ball = _ball(11)
    errors = np.abs(redistance(np.tanh(ball / 4) * np.linspace(1, 5, 40, dtype=np.float32)) - ball)
    assert errors[np.abs(ball) < 1].mean() < 0.1 and errors[ball > -8].max() < 0.5


def test_tidying_leaves_the_surface_where_it_is():
    ball = torch.from_numpy(_ball(11))
    result, near = tidied(ball / 2), ball.abs() < 1
    assert torch.equal(result[near], ball[near] / 2) and (result - ball)[ball > 5].abs().max() < 0.5


def test_specks_and_voids_go_and_a_second_object_stays():
    large, second = _ball(9, (12, 12, 12)), _ball(5, (30, 30, 30))
    messy = np.minimum(np.maximum(large, -_ball(3, (12, 12, 12))), np.minimum(second, _ball(1.2, (33, 6, 6))))
    np.testing.assert_array_equal(main_pieces(messy) < 0, np.minimum(large, second) < 0)
