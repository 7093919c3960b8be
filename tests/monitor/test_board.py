"""TensorBoard's log, and TensorBoard itself in a real browser."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

import recon
from benchmarks.tiny import CONF
from recon.encoding.encoder import Encoder, EncoderSettings
from recon.monitor import images

NEUS_TAGS = [f"Loss/{name}" for name in ("loss", "color_loss", "eikonal_loss")]
NEUS_TAGS += [f"Statistics/{name}" for name in ("s_val", "cdf", "weight_max", "psnr")]


def steps_by_tag(folder):
    log = EventAccumulator(str(folder / "logs")).Reload()
    return {tag: [event.step for event in log.Tensors(tag)] for tag in log.Tags()["tensors"]}


def test_the_log_has_curves_images_the_growing_mesh_and_the_settings(trained):
    steps = steps_by_tag(trained)
    assert all(steps[tag] == [5, 10, 15, 20, 25, 30] for tag in (*NEUS_TAGS, "Statistics/rays_per_second"))
    assert all(steps[f"Validation/{name}"] == [20, 30] for name in ("photo", "render", "normals", "error", "psnr"))
    assert (steps["Planes/bands"], steps["Mesh_VERTEX"], steps["Settings/text_summary"]) == ([20, 30], [0, 20, 30], [0])


def test_the_validation_view_stays_the_same(trained):
    first, last = EventAccumulator(str(trained / "logs"), {"tensors": 0}).Reload().Tensors("Validation/photo")
    assert first.tensor_proto == last.tensor_proto


@pytest.mark.parametrize(
    ("kind", "size", "planes"), [("triplane", "8x8", ["xy", "yz", "xz"]), ("grid", "8x8x8", ["xy"])]
)
def test_each_band_and_each_plane_has_its_label(monkeypatch, kind, size, planes):
    written, label = [], images._label
    monkeypatch.setattr(images, "_label", lambda text, *size: written.append(text) or label(text, *size))
    settings = EncoderSettings(kind, resolutions=(8, 8), windows=(4, 0), peps_levels=(1,), peps_shared=False)
    picture = images.bands(Encoder(settings), settings)
    assert written == [f"band 0: {size}", "attention, window 4", f"band 1: {size}", "no attention", "", *planes]
    assert len(picture) == 48 + 160 * len(planes) and np.ptp(picture[:48]) > 100 and np.ptp(picture[:, :24]) > 100


def test_a_resumed_run_continues_its_curves_under_its_new_settings(tiny, run_folder):
    assert tiny(run_folder, "--ckpt_name", "ckpt_000020.pth", "--end_iter", 27).status == 0
    assert steps_by_tag(run_folder)["Loss/loss"] == [5, 10, 15, 20, 25, 27]
    content = EventAccumulator(str(run_folder / "logs")).Reload().PluginTagToContent("hparams")
    row = metadata.parse_session_start_info_plugin_data(content[metadata.SESSION_START_INFO_TAG]).hparams
    assert (row["train.end_iter"].number_value, row["case"].string_value) == (27, "tiny case é")
    assert row["train.blur"].string_value == "[1.5, 0.3]" and row["train.exposure"].bool_value


@contextmanager
def tensorboard(folder):
    """Gives the address of one that looks for new data all the time."""
    flags = ["--logdir", folder, "--host", "127.0.0.1", "--port", "0", "--load_fast", "false", "--reload_interval", "1"]
    command = [sys.executable, "-m", "tensorboard.main", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(filter(None, (re.search(r"http://127.0.0.1:\d+/", line) for line in server.stderr)))[0]
        finally:
            server.kill()


def wait_for_curve(address, steps):
    url, found = f"{address}data/plugin/scalars/scalars?run=logs&tag=Loss/loss", None
    for _ in range(600):
        with build_opener(ProxyHandler({})).open(url) as answer:
            if (found := [step for _, step, _ in json.load(answer)]) == steps:
                break
        time.sleep(0.1)
    assert found == steps


def test_tensorboard_follows_a_run_while_it_goes_on(browser, tiny_case, run_folder):
    seen, settings = [5, 10, 15, 20, 25, 30], {"train.end_iter": 40, "train.report_freq": 1}
    with tensorboard(run_folder) as address:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.goto(f"{address}#mesh")
        page.locator("tf-mesh-loader canvas").first.wait_for()

        def look(event):
            if isinstance(event, recon.Measured):
                seen.append(event.step)
                wait_for_curve(address, seen)
            if event.step == 32:
                raise RuntimeError("seen enough")

        with pytest.raises(RuntimeError, match="seen enough"):
            recon.reconstruct(tiny_case, run_folder, conf=CONF, settings=settings, resume=True, listeners=[look])
        assert seen[-2:] == [31, 32]
        page.goto(f"{address}#images")
        page.locator("tf-image-loader img").first.wait_for()
        page.goto(f"{address}#hparams")
        page.locator("tf-hparams-table-view").get_by_text("logs", exact=True).first.wait_for()
        page.close()
