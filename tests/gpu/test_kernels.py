import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest
import torch

from recon.devices.choice import probes
from recon.encoding.plan import plan_encoder
from recon.encoding.settings import EncoderSettings
from recon.kernels import launch, simd
from recon.kernels.gpu.probes import lookup_probe
from recon.kernels.gpu.vocabulary import VECTOR_WORDS

CPU = torch.device("cpu")
NEEDS = "needs the gpu extra"


def test_every_kernel_agrees_with_its_twin_under_the_simulator():
    pytest.importorskip("numba_cuda", reason=NEEDS)
    command, root = [sys.executable, "-m", "tests.gpu.simulate"], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == dict.fromkeys(probes(), True)


@pytest.mark.parametrize("name", ["adam", "fusion", "march", "patches", "spline", "walk", "default encoder", "grids"])
def test_every_kernel_compiles_to_machine_code_for_sm_90(name, monkeypatch):
    pytest.importorskip("numba_cuda", reason=NEEDS)
    from cuda.core import Linker, LinkerOptions, ObjectCode
    from numba import cuda

    from recon.kernels.gpu.threads import translate

    def compile_only(loop, each, count, device, arguments):
        types = tuple(map(numba.typeof, launch.map_tensors(arguments, torch.Tensor.numpy)))
        compiled[each.__name__] = ptx = cuda.compile_ptx(translate(each), types, cc=(9, 0))[0]
        assert Linker(ObjectCode.from_ptx(ptx.encode()), options=LinkerOptions(arch="sm_90")).link("cubin").code

    compiled, probe = {}, probes().get(name) or lookup_probe(plan_encoder(EncoderSettings()))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    monkeypatch.setattr(launch, "_run_threads", compile_only)
    monkeypatch.setattr(launch, "THREADED", "cpu")
    probe.results(probe.kernel, probe.inputs)
    assert len(compiled) == 1 + bool(probe.learned)
    # Threads share the gradients that a backward pass adds to.
    assert not probe.learned or re.search(r"(atom|red)\.(global\.)?add\.f32", list(compiled.values())[1])


@pytest.mark.parametrize("name", list(probes()))
def test_another_devices_rounding_would_not_fail_a_probe(name):
    """Results jump at the edges of cells and pixels, so no input may lie on one."""
    probe, generator = probes()[name], torch.Generator().manual_seed(0)

    def rounded(tensor):
        errors = (torch.rand(tensor.shape, generator=generator) - 0.5) * 2e-6
        return tensor * (1 + errors) if tensor.is_floating_point() else tensor

    assert all(probe.matches(probe.results(probe.twin, launch.map_tensors(probe.inputs, rounded))) for _ in range(4))


def test_the_gpus_vector_words_mean_what_they_should():
    accumulate, total, absolute = (VECTOR_WORDS[word] for word in (simd.accumulate, simd.total, simd.absolute))
    load, lanes = simd.load, simd.LANES

    @numba.njit
    def use(source, target):
        accumulate(target, 3, load(source, 0, lanes))
        return total(absolute(load(source, 0, lanes)))

    source, target = np.array([1, -2, 0, 4, -8, 16, 0, 32], np.float32), np.ones((2, 6), np.float32)
    assert use(source, target) == 63
    assert (target.ravel() - 1).tolist() == [0, 0, 0, *source, 0]
    assert np.isnan(use(source * np.nan, target)) and np.isnan(target).sum() == 8
