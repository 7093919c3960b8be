import math
import sys
from types import SimpleNamespace

import pytest
import torch

from recon.devices.choice import check_tinycudann
from recon.encoding import tiny_cuda
from recon.encoding.encoder import Encoder, EncoderSettings
from recon.errors import InputError
from recon.kernels.gpu.probes import lookup_probe

CPU = torch.device("cpu")


class Encoding(torch.nn.Module):
    """One level of tiny-cuda-nn's grid, by the formulas in its grid.h and common_device.h."""

    calls = 0

    def __init__(self, axes, config, dtype):
        super().__init__()
        assert config["n_levels"] == 1 and config["n_features_per_level"] in (1, 2, 4, 8) and dtype == torch.float32
        self.axes, self.features, self.scale = axes, config["n_features_per_level"], config["base_resolution"] - 1.0
        self.resolution = math.ceil(self.scale) + 1
        self.size = -(-(self.resolution**axes) // 8) * 8
        if config["type"] == "Hash":
            self.size = min(self.size, 1 << config["log2_hashmap_size"])
        self.params = torch.nn.Parameter(torch.zeros(self.size * self.features))

    def forward(self, x):
        Encoding.calls += 1
        position, result = x * self.scale + 0.5, 0
        for corner in range(1 << self.axes):
            weight, dense, hashed = 1, 0, 0
            for axis, prime in enumerate((1, 2654435761, 805459861)[: self.axes]):
                side, cell = corner >> axis & 1, position[:, axis].floor()
                weight = weight * (position[:, axis] - cell if side else 1 - position[:, axis] + cell)
                dense, hashed = (
                    dense + (cell.long() + side) * self.resolution**axis,
                    hashed ^ (cell.long() + side) * prime,
                )
            index = (hashed if self.size < self.resolution**self.axes else dense) % 2**32 % self.size
            result = result + weight[:, None] * self.params.view(self.size, self.features)[index]
        return result


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "tinycudann", SimpleNamespace(Encoding=Encoding))
    yield
    tiny_cuda._program.cache_clear()


def _settings(kind, **changes):
    return EncoderSettings(kind, resolutions=(5, 12), attention=False, peps_levels=(2, 1), **changes)


@pytest.mark.parametrize(
    "settings",
    [
        _settings("grid"),
        _settings("grid", peps=False, features=16, multires=2),
        _settings("hash", log2_hashmap_size=8, features=2, peps_shared=False),
        _settings("triplane"),
    ],
)
def test_it_computes_the_twins_values_slopes_and_gradients_from_the_same_tables(settings, installed):
    assert lookup_probe(Encoder(settings).plan, kernel=tiny_cuda.lookup).agrees(CPU)


def test_an_encoder_switches_back_end_and_keeps_its_weights(installed):
    encoder, points = Encoder(_settings("hash", log2_hashmap_size=8)), torch.rand(20, 3, generator=torch.manual_seed(0))
    for band in encoder.bands:
        band.table.data.normal_()
    own, names, Encoding.calls = encoder(points), list(encoder.state_dict()), 0
    tiny_cuda.use_in(encoder)
    torch.testing.assert_close(encoder(points), own, atol=1e-3, rtol=1e-3)
    assert Encoding.calls == 2 and list(encoder.state_dict()) == names
    assert not tiny_cuda.serves(Encoder(_settings("grid"), extent=(1, 2, 3)).plan)


def test_asking_for_it_without_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tinycudann", None)
    with pytest.raises(InputError, match=r"pip install .*tiny-cuda-nn"):
        check_tinycudann(torch.device("cuda"))
