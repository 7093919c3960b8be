"""The report's 3D view and its pictures, under fingers and under a mouse."""

import cv2
import numpy as np
import pytest

FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def canvas(page):
    """BGR."""
    page.evaluate(FRAMES)
    return cv2.imdecode(np.frombuffer(page.locator("canvas").screenshot(), np.uint8), cv2.IMREAD_COLOR).astype(int)


def sandstone(page):
    """The area that the mesh covers on its grey ground, and the middle of that."""
    image = canvas(page)
    rows, columns = np.nonzero(image[..., 2] > image[..., 0] + 10)
    return len(rows), np.array([columns.mean(), rows.mean()])


def red_share(image):
    return np.mean(image[..., 2] > 2 * image[..., 1])


def touch(page, starts, ends):
    """Moves fingers between places that count from the canvas's middle. Chromium takes them as it would real ones."""
    box, device = page.locator("canvas").bounding_box(), page.context.new_cdp_session(page)
    middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    for step, places in enumerate(np.linspace(starts, ends, 5) + middle):
        points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(places)]
        device.send("Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points})
    device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_fingers_turn_pinch_and_pan_the_mesh_and_scroll_the_page(visit, trained):
    page = visit(trained)
    first, (area, middle) = canvas(page), sandstone(page)
    top = page.evaluate("scrollY")
    assert 0.1 < area / first[..., 0].size < 0.7 and "Two fingers" in page.inner_text("#hint")

    touch(page, [(-100, 0), (100, 0)], [(-60, 0), (60, 0)])
    small, place = sandstone(page)
    assert small == pytest.approx(0.6**2 * area, rel=0.05)
    touch(page, [(-40, 0), (40, 0)], [(-70, -50), (10, -50)])
    assert sandstone(page)[1] - place == pytest.approx([-30, -50], abs=3)
    assert page.evaluate("[scrollY, visualViewport.scale]") == [top, 1]
    page.get_by_role("button", name="Reset").tap()
    assert sandstone(page)[1] == pytest.approx(middle, abs=0.1)

    touch(page, [(0, 80)], [(0, -80)])
    page.wait_for_function("top => scrollY > top + 100", arg=top)
    page.wait_for_timeout(300)  # the fling
    assert sandstone(page)[1] == pytest.approx(middle, abs=1)
    touch(page, [(-75, 0)], [(75, 0)])
    assert np.abs(canvas(page)[:300] - first[:300]).mean() > 3


def test_a_mouse_turns_it_to_what_was_missed_and_its_wheel_scrolls(visit, trained):
    page = visit(trained, 900, 500, is_phone=False)
    area, _ = sandstone(page)
    page.locator("canvas").hover()
    page.keyboard.down("Control")
    page.mouse.wheel(0, 100)
    page.keyboard.up("Control")
    assert sandstone(page)[0] == pytest.approx(area / 1.25**2, rel=0.05)
    page.get_by_label("Zoom in").click()

    page.get_by_label("Missed").check()
    from_above = canvas(page)
    box = page.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + 50, box["y"] + 330)
    page.mouse.down()
    page.mouse.move(box["x"] + 50, box["y"] + 30)
    page.mouse.up()
    assert red_share(canvas(page)) > 0.08 > 2 * red_share(from_above)
    page.mouse.wheel(0, 200)
    page.wait_for_function("() => scrollY > 150")


def test_the_chosen_mode_is_shown_after_back(visit, trained):
    page = visit(trained)
    page.get_by_label("Missed").tap()
    page.get_by_label("Cameras", exact=True).tap()
    chosen = canvas(page)
    assert np.sum(chosen[..., 0] > chosen[..., 2] + 50) > 200  # the cameras' lines
    page.goto("about:blank")
    page.go_back()
    assert page.get_by_label("Missed").is_checked() and np.abs(canvas(page) - chosen)[5:300].mean() < 0.3


def test_a_picture_enlarges_and_swaps_with_its_error_and_the_key(visit, trained):
    page = visit(trained)
    photo, large = page.get_by_alt_text("Photo of 000.png").first, page.locator("dialog img")
    assert photo.bounding_box()["width"] > 350
    photo.tap()
    assert large.bounding_box()["width"] > 700 and large.get_attribute("src") == photo.get_attribute("src")
    place = large.bounding_box()["x"]
    assert not page.locator("dialog .key").is_visible()
    page.locator("dialog").get_by_label("Error", exact=True).tap()
    assert large.get_attribute("alt") == "Error of 000.png" and large.bounding_box()["x"] == place < 0
    assert "64 or more" in page.inner_text("dialog .key") and page.locator("dialog .key").is_visible()
    page.get_by_role("button", name="Close").tap()
    page.locator("#pictures").get_by_label("Shape").tap()
    assert (
        page.locator("#pictures img:visible").evaluate_all("all => all.map(image => image.alt.split(' ')[0])")
        == [
            "Photo",
            "Shape",
        ]
        * 2
    )
