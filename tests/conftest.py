"""One tiny scene, and one run on it, for every test of the whole job."""

import logging
import os
import shutil
from dataclasses import dataclass

import pytest
import torch
from hypothesis import settings

from benchmarks.tiny import CONF, write_case
from recon.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config, specs):
    """A core for each worker, and its own compiled kernels: Numba's cache takes no lock."""
    for number, spec in enumerate(specs):
        cache = config.cache.mkdir(f"kernels_{number}")
        spec.env |= {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1", "NUMBA_CACHE_DIR": os.fspath(cache)}


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str  # with the log


@pytest.fixture(autouse=True)
def _keep_denormals():
    """A run flushes them for the whole thread, and hypothesis then refuses to draw floats."""
    torch.set_flush_denormal(False)


@pytest.fixture(autouse=True)
def _quiet_log():
    """The command raises the log's level for the whole process."""
    logging.getLogger("recon").setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def _skip_finding(request, monkeypatch):
    """Finding the object takes seconds, so only the tests that are marked for it do."""
    if not request.node.get_closest_marker("finds_the_object"):
        monkeypatch.setattr("recon.loading.load.find_outlines", lambda *_: (None, True))


@pytest.fixture(scope="session")
def tiny_case(tmp_path_factory):
    return write_case(tmp_path_factory.mktemp("cases") / "tiny case é")


@pytest.fixture(scope="session")
def tiny_flags(tiny_case):
    """The command's arguments for a run in a folder. Later flags override these."""
    common = ["--case", tiny_case, "--conf", CONF, "--device", "cpu"]
    return lambda root, *more: list(map(str, [*common, "--base_exp_dir", root, *more]))


@pytest.fixture(scope="session")
def trained(tiny_flags, tmp_path_factory):
    """The folder of an unbroken run, which no test may change."""
    assert main(tiny_flags(root := tmp_path_factory.mktemp("trained"))) == 0
    return root


@pytest.fixture
def run_folder(trained, tmp_path):
    """A copy of it."""
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture
def contents():
    """Every file and folder below one, with each file's bytes."""
    return lambda root: {path: path.is_file() and path.read_bytes() for path in root.rglob("*") if path.name != ".lock"}


@pytest.fixture
def command(capsys, caplog, monkeypatch, tmp_path):
    """Runs `recon` in this process, from the test's own folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr(), caplog.clear()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as error:
            status = error.code
        out, err = capsys.readouterr()
        return Outcome(status, out, caplog.text + err)

    return run


@pytest.fixture
def tiny(command, tiny_flags):
    """Runs it on the tiny scene, in a folder."""
    return lambda root, *more: command(*tiny_flags(root, *more))
