"""Each encoder against its definition in the papers."""

import math
import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from recon.config.confs import read_conf
from recon.config.settings import settings_from
from recon.encoding import kinds
from recon.encoding.encoder import Encoder
from recon.encoding.peps import peps_blocks, projections
from recon.encoding.plan import CUBE, plan_encoder
from recon.encoding.settings import EncoderSettings
from recon.errors import InputError

SQUARE = (1.0, 1.0)
BARE = EncoderSettings(
    "grid",
    resolutions=(8,),
    attention=False,
    peps=False,
    peps_levels=(3,),
    peps_decay=1,
    modulation=False,
    position=False,
)


def _encoder(extent=CUBE, **changes):
    encoder = Encoder(replace(BARE, **changes), extent, smooth=False)
    torch.manual_seed(0)
    for name, weights in encoder.named_parameters():
        if name.endswith("table"):
            weights.data.normal_()
    return encoder


def _points(dimensions=3):
    return torch.rand(50, dimensions, generator=torch.Generator().manual_seed(1)) * 2 - 1


def _assert_has_columns(features, expected):
    """The order of the columns is free, and padding is constant."""
    assert (features.std(0) > 1e-5).sum() == expected.shape[1]
    assert (features[:, None] - expected[:, :, None]).abs().amax(0).amin(1).max() < 2e-3


def test_pink_keeps_the_papers_22_of_56_values():
    kept = [projection.channels for projection in projections(8, 3, 1)]
    assert kept == [list(range(8)), [0, 1, 2, 3], [4, 5, 6, 7], [4, 5], [2, 3], [6], [1]]
    assert sum(len(projection.channels) for projection in projections(8, 3, 0)) == 56


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(1, 4), st.integers(1, 9), st.integers(0, 6), st.floats(0, 4))
def test_blocks_hold_each_kept_channel_once(groups, lanes, levels, alpha):
    kept = projections(groups * lanes, levels, alpha)
    blocks = peps_blocks(kept, lanes, 1)
    packed = [(r.projection, r.channel + at) for block in blocks for r in block for at in range(lanes) if r.gains[at]]
    assert sorted(packed) == sorted((sinusoids, channel) for _, sinusoids, channels in kept for channel in channels)
    assert all(sum(read.gains[lane] for read in block) <= 1 for block in blocks for lane in range(lanes))


@pytest.mark.parametrize("alpha", [0, 0.5, 1, 2])
@pytest.mark.parametrize(
    "kind",
    [{}, {"kind": "triplane"}, {"kind": "hash", "log2_hashmap_size": 7}, {"kind": "lpe", "resolutions": (3,)}],
    ids=str,
)
def test_peps_is_the_bare_encoder_at_the_projected_points(kind, alpha):
    bare, points = _encoder(**kind), _points()
    expected, start = [bare(points)[0]], 0
    for level in (1, 2, 3):
        angles, end = 2**level * math.pi * (points + 1) / 2, start + max(1, int(8 / 2 ** (alpha * level)))
        expected.append(bare(angles.cos())[0][:, torch.arange(start, end) % 8])
        expected.append(bare(angles.sin())[0][:, torch.arange(-end, -start) % 8])
        start = end
    _assert_has_columns(_encoder(peps=True, pink_alpha=alpha, **kind)(points)[0], torch.cat(expected, 1))


def test_each_projection_can_have_its_own_table():
    encoder = _encoder(peps=True, pink_alpha=0, peps_shared=False)
    encoder.bands[0].table.data[:] = torch.arange(7)[:, None, None]
    torch.testing.assert_close(encoder(_points())[0], torch.arange(7.0).repeat_interleave(8).expand(50, -1))


def test_pe_is_the_position_and_its_octaves():
    points = _points()
    angles = torch.cat([2**octave * math.pi * (points + 1) / 2 for octave in range(6)], 1)
    encoder = _encoder(kind="pe", position=True, multires=6)
    _assert_has_columns(encoder(points)[0], torch.cat([points, angles.sin(), angles.cos()], 1))
    assert not list(encoder.parameters())


def test_peps_round_the_identity_is_positional_encoding():
    points = _points()
    angles = torch.cat([2**level * math.pi * (points + 1) / 2 for level in (1, 2, 3)], 1)
    encoder = _encoder(kind="pe", position=True, peps=True, pink_alpha=0)
    _assert_has_columns(encoder(points)[0], torch.cat([points, angles.sin(), angles.cos()], 1))


def test_planes_are_modulated_along_their_normals():
    encoder, points = _encoder(kind="triplane", modulation=True, sum_planes=False), _points()
    encoder.bands[0].table.data.fill_(1)
    angles = math.pi * (points[:, [2, 0, 1], None] + 1) / 2
    sinusoids = torch.cat([angles.sin(), angles.cos(), (2 * angles).sin(), (2 * angles).cos()] * 2, 2)
    torch.testing.assert_close(encoder(points)[0], sinusoids.flatten(1))


def test_lpe_is_the_grid_times_the_encoding_of_the_place_in_the_cell():
    points = _points(2)
    angles = math.tau * (((points + 1) / 2 * 7 + 0.5) % 1)
    sinusoids = torch.cat([torch.ones(50, 4), angles.sin(), angles.cos()], 1)
    expected = _encoder(SQUARE)(points)[0] * sinusoids
    torch.testing.assert_close(_encoder(SQUARE, kind="lpe")(points)[0], expected, atol=1e-4, rtol=0)


def test_ntc_concatenates_the_corners_of_its_fine_cell():
    encoder = _encoder(SQUARE, kind="ntc", resolutions=(4, 8), coarse_features=16)
    features = encoder(torch.tensor([[-0.4, 0.3]]))[0]  # in cell (2, 5)
    torch.testing.assert_close(features[0, 16:48], encoder.bands[1].table[0, [42, 43, 50, 51]].flatten())
    assert encoder.plain_columns.start == 48


def test_cells_stay_square_in_an_oblong():
    assert plan_encoder(replace(BARE, resolutions=(192,)), (512, 768)).tables[0].resolution == (128, 192)


@pytest.mark.parametrize("kind", ["triplane", "grid", "hash", "lpe", "pe"])
def test_only_the_plain_columns_start_away_from_zero(kind):
    encoder = Encoder(replace(BARE, kind=kind, position=True, multires=2, peps=True))
    moving = encoder(_points())[0].abs().amax(0) > 0
    assert moving[encoder.plain_columns].all()
    assert not moving[: encoder.plain_columns.start].any()


@pytest.mark.parametrize(("extent", "resolution"), [(CUBE, 4), ((3.0, 2.0), 6), (SQUARE, 6)])
def test_attention_mixes_a_window_and_nothing_else(extent, resolution):
    encoder = _encoder(extent, resolutions=(resolution,), attention=True, windows=(2,))
    band, sides = encoder.bands[0], encoder.plan.tables[0].resolution[::-1]
    band(None)[0, math.prod(sides) - 1].sum().backward()
    reached = band.table.grad[0, : math.prod(sides)].any(1).view(sides)
    assert reached[(slice(-2, None),) * len(sides)].all()
    assert reached.sum() == 2 ** len(sides)


def test_attention_is_the_papers_formula_in_each_window():
    band = _encoder(SQUARE, resolutions=(6,), attention=True, windows=(3,)).bands[0]
    projection, bias = (weights.data.normal_(0, 0.5) for weights in band.attention.parameters())
    nodes = [(row, column) for row in range(3, 6) for column in range(3)]
    window = [6 * row + column for row, column in nodes]
    queries, keys, values = (band.table[0, window] @ projection.T).view(9, 3, 2, 4).permute(1, 2, 0, 3)
    relative = torch.tensor([[5 * (y - v + 2) + x - u + 2 for v, u in nodes] for y, x in nodes])
    expected = (queries @ keys.mT / 2 + bias[:, relative]).softmax(2) @ values
    torch.testing.assert_close(band(None)[0, window], expected.transpose(0, 1).flatten(1), atol=1e-3, rtol=1e-3)


def test_the_papers_bands_are_one_set_of_planes_and_three_filtered_copies():
    encoder = Encoder(EncoderSettings(resolutions=(16,) * 4, windows=(8, 4, 2, 0)))
    assert [band.table is not None for band in encoder.bands] == [True, False, False, False]
    assert [band.attention is not None for band in encoder.bands] == [True, True, True, False]


def test_a_shared_table_gets_the_sum_of_its_bands_gradients():
    bands = {"resolutions": (4, 4, 4), "attention": True, "windows": (4, 2, 0), "modulation": True}
    shared, apart = _encoder(**bands, bands_shared=True), _encoder(**bands, bands_shared=False)
    apart.load_state_dict(shared.state_dict() | {f"bands.{at}.table": shared.bands[0].table for at in (1, 2)})
    for encoder in (shared, apart):
        encoder(_points())[0].square().sum().backward()
    assert len(list(apart.parameters())) - len(list(shared.parameters())) == 2
    torch.testing.assert_close(shared.bands[0].table.grad, sum(band.table.grad for band in apart.bands))


@pytest.mark.parametrize(
    ("changes", "extent", "cause"),
    [
        ({"kind": "hash", "log2_hashmap_size": 6, "attention": True, "windows": (2,)}, CUBE, "hash table"),
        ({"kind": "ntc"}, CUBE, "jumps"),
        ({"kind": "triplane"}, SQUARE, "volume"),
        ({"kind": "lpe", "modulation": True}, CUBE, "modulation"),
        ({"kind": "pe"}, CUBE, "multires"),
        ({"kind": "octree"}, CUBE, "Choose from"),
        ({"resolutions": (512,)}, CUBE, "weights"),
        ({"attention": True, "windows": (3,)}, CUBE, "divide"),
        ({"bands_shared": True, "resolutions": (4, 4)}, CUBE, "all but one"),
        ({"bands_shared": True, "resolutions": (4, 8), "attention": True, "windows": (2,)}, CUBE, "one size"),
        ({"attention": True, "windows": (2,), "heads": 3}, CUBE, "heads"),
        ({"peps": True, "peps_levels": (1, 2)}, CUBE, "peps_levels"),
    ],
)
def test_senseless_combinations_are_refused_with_the_reason(changes, extent, cause):
    with pytest.raises(InputError, match=cause):
        Encoder(replace(BARE, **changes), extent)


def test_the_manuals_examples_run_and_its_new_encoder_works_under_peps(monkeypatch, tmp_path):
    page, names = (Path(__file__).parents[2] / "docs/encoders.md").read_text("utf-8"), dict(vars(kinds))
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    monkeypatch.setitem(kinds.KINDS, "ramp", names["Ramp"])
    (tmp_path / "ramp.conf").write_text(re.search(r"    include .*?\n\n", page + "\n", re.DOTALL)[0])
    ramp = replace(settings_from(read_conf(tmp_path / "ramp.conf")).fit.encoder, features=8, resolutions=(8,))
    points = _points()
    angles = [2**level * math.pi * (points + 1) / 2 for level in (1, 2, 3)]
    places = [points, *(sinusoid(angle) for angle in angles for sinusoid in (torch.cos, torch.sin))]
    expected = torch.cat([_encoder()(at)[0] * at[:, torch.arange(8) % 3] for at in places], 1)
    _assert_has_columns(_encoder(**vars(ramp))(points)[0], expected)
