from dataclasses import replace

import pytest

from recon.config.confs import find_conf, read_conf
from recon.config.settings import settings_from
from recon.devices import choice
from recon.kernels import launch
from recon.loading.load import load_capture
from recon.scenes.catalogue import SCENES
from recon.scenes.write import write_scene
from tests.gpu.pretend import DEVICE, pretend_gpu

SMALL = {
    "train.shaping_steps": 0,
    "train.batch_size": 128,
    "train.attention_freq": 3,
    "model.start_resolution": 32,
    "model.rendering_network.resolutions": [16],
    "model.encoder.resolutions": [16, 16, 16, 16],
}


@pytest.fixture(autouse=True)
def _forget_devices():
    yield
    choice._prepared.cache_clear()
    launch.has_cuda_kernels.cache_clear()


@pytest.fixture
def gpu(monkeypatch):
    """A pretended one, `DEVICE`, with kernels and without graphs."""
    monkeypatch.setattr(launch, "THREADED", DEVICE.type)
    monkeypatch.setattr(launch, "find_spec", lambda name: name)
    monkeypatch.setenv("RECON_GPU", "kernels")
    launch.has_cuda_kernels.cache_clear()
    with pretend_gpu() as pretend:
        yield pretend


@pytest.fixture(scope="session")
def small_block(tmp_path_factory):
    scene = replace(SCENES["loose_sphere"], sphere=1.2, distance=3.6, views=12, size=(96, 72), resolution=40)
    write_scene(scene, folder := tmp_path_factory.mktemp("block") / "case")
    return load_capture(folder)


@pytest.fixture(scope="session")
def small():
    return settings_from(read_conf(find_conf("pet_peps")) | SMALL)
