import warnings

import pytest
import torch

from recon.devices import choice
from recon.devices.choice import choose_device
from recon.errors import InputError
from recon.kernels import launch
from recon.kernels.gpu.graphs import REHEARSALS, Replayer, can_replay
from recon.kernels.gpu.memory import in_chunks
from tests.gpu import pretend
from tests.gpu.pretend import DEVICE


def _fail(*_, **__):
    raise RuntimeError("no such luck")


@pytest.mark.parametrize(("level", "kernels", "graphs"), [("", 1, 1), ("kernels", 1, 0), ("twins", 0, 0)])
def test_a_device_gets_what_recon_gpu_allows(level, kernels, graphs, gpu, monkeypatch):
    monkeypatch.setenv("RECON_GPU", level)
    assert (launch.runs_threads(DEVICE), can_replay(DEVICE)) == (kernels, graphs)


def test_a_sound_device_passes_its_checks(gpu):
    assert choice._prepared(DEVICE) == DEVICE


@pytest.mark.parametrize("kernel", ["adam", "fuse", "march", "correlate", "pull_back", "spline", "gather", "scatter"])
def test_one_wrong_kernel_refuses_the_device(kernel, gpu, monkeypatch):
    def run(loop, each, count, device, arguments):
        if each.__name__ == f"_{kernel}_thread":
            gpu.launch(loop, each, count, device, arguments)
            floats = [x for x in torch.utils._pytree.tree_leaves(arguments) if getattr(x, "dtype", 0) == torch.float32]
            for tensor in floats:
                tensor.mul_(1.05)
            if kernel != "scatter":  # whose targets are not among its arguments, so it runs twice
                return
        gpu.launch(loop, each, count, device, arguments)

    monkeypatch.setattr(launch, "_run_threads", run)
    with pytest.raises(InputError, match="wrong result"):
        choice._prepared(DEVICE)


def test_a_kernel_that_fails_is_named(gpu, monkeypatch):
    monkeypatch.setattr(launch, "_run_threads", _fail)
    with pytest.raises(InputError, match=r"adam failed .*no such luck"):
        choice._prepared(DEVICE)


@pytest.mark.filterwarnings("ignore:called a synchronizing")
@pytest.mark.parametrize("trouble", ["recording fails", "the work waits"])
def test_work_that_cannot_be_recorded_is_still_done_once_a_call(trouble, gpu, monkeypatch, caplog):
    def work():
        if trouble == "the work waits":
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        return count.add_(1)

    if trouble == "recording fails":
        monkeypatch.setattr(pretend._Graph, "capture_begin", _fail)
    replay, count = Replayer(torch.Generator(DEVICE)), torch.zeros((), device=DEVICE)
    assert [int(replay("key", work)) for _ in range(REHEARSALS + 3)] == [1, 2, 3, 4, 5]
    assert not replay.usable and caplog.text.count("without CUDA graphs") == 1


@pytest.mark.parametrize(
    ("cuda", "mps", "chosen"),
    [
        ("sound", "faster", "cuda"),
        ("broken", None, "cpu"),
        ("without kernels", None, "cpu"),
        (None, "faster", "mps"),
        (None, "slower", "cpu"),
        (None, "broken", "cpu"),
    ],
)
def test_auto_takes_cuda_and_else_the_faster_of_mps_and_the_cpu(cuda, mps, chosen, monkeypatch, caplog):
    monkeypatch.setattr(choice, "has_cuda_kernels", lambda: cuda != "without kernels")
    monkeypatch.setattr(choice, "probes", dict)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda *_: "a card")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(cuda))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: bool(mps))
    monkeypatch.setattr(choice, "_computes", _fail if cuda == "broken" else lambda _: True)
    monkeypatch.setattr(choice, "beats_cpu", _fail if mps == "broken" else lambda _: mps == "faster")
    assert choose_device().type == chosen
    assert ("pip install '.[gpu]'" in caplog.text) == (cuda == "without kernels")


@pytest.mark.parametrize(("seconds", "wins"), [((1, 2), True), ((2, 1), False)])
def test_the_race_goes_to_the_faster(seconds, wins, gpu, monkeypatch):
    clock = iter([time for own in seconds for time in (0, own) * 3])
    monkeypatch.setattr(choice, "_RACE_POINTS", 16)
    monkeypatch.setattr(choice, "perf_counter", lambda: next(clock))
    assert choice.beats_cpu(DEVICE) == wins


def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(InputError, match="none is number 99"):
        choose_device("cuda", 99)


def test_chunks_are_larger_on_a_device_and_shrink_until_they_fit(gpu):
    def double(chunk):
        if len(chunk) > room:
            raise torch.OutOfMemoryError
        sizes.append(len(chunk))
        return chunk * 2

    for device, room, largest in (("cpu", 99, 4), (DEVICE, 99, 64), (DEVICE, 20, 16)):  # noqa: B007
        sizes = []
        assert in_chunks(double, torch.arange(100, device=device), 4).cpu().tolist() == list(range(0, 200, 2))
        assert max(sizes) == largest
    room = 0
    with pytest.raises(InputError, match="out of memory"):
        in_chunks(double, torch.arange(100, device=DEVICE), 4)
