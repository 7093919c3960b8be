"""TensorBoard's log, and TensorBoard itself in a real browser."""

import re
import subprocess
import sys

from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

NEUS_TAGS = [f"Loss/{name}" for name in ("loss", "color_loss", "eikonal_loss")]
NEUS_TAGS += [f"Statistics/{name}" for name in ("s_val", "cdf", "weight_max", "psnr")]


def steps_by_tag(folder):
    log = EventAccumulator(str(folder / "logs")).Reload()
    return {tag: [event.step for event in log.Tensors(tag)] for tag in log.Tags()["tensors"]}


def test_the_log_has_curves_images_the_growing_mesh_and_the_settings(trained):
    steps = steps_by_tag(trained)
    assert all(steps[tag] == [5, 10, 15, 20, 25, 30] for tag in (*NEUS_TAGS, "Statistics/rays_per_second"))
    assert all(steps[f"Validation/{name}"] == [20, 30] for name in ("photo", "render", "normals", "error"))
    assert (steps["Planes/bands"], steps["Mesh_VERTEX"], steps["Settings/text_summary"]) == ([20, 30], [0, 20, 30], [0])


def test_a_resumed_run_continues_its_curves(tiny, run_folder):
    assert tiny(run_folder, "--ckpt_name", "ckpt_000020.pth", "--end_iter", 27).status == 0
    assert steps_by_tag(run_folder)["Loss/loss"] == [5, 10, 15, 20, 25, 27]


def test_tensorboard_shows_the_run(browser, trained):
    flags = ["--logdir", trained / "logs", "--host", "127.0.0.1", "--port", "0", "--load_fast", "false"]
    with subprocess.Popen(
        [sys.executable, "-m", "tensorboard.main", *flags], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = next(filter(None, (re.search(r"http://127.0.0.1:\d+/", line) for line in server.stderr)))[0]
            page = browser.new_page()
            page.set_default_timeout(120_000)
            page.route(lambda url: not url.startswith(address), lambda route: route.abort())
            page.goto(f"{address}#mesh")
            page.locator("tf-mesh-loader canvas").first.wait_for()
            page.goto(f"{address}#images")
            page.locator("tf-image-loader img").first.wait_for()
            page.close()
        finally:
            server.kill()
