"""A small touch screen, which only Chromium can imitate."""

import pytest

from tests.page.person import eventually


@pytest.fixture
def person(person):
    if person.browser.name == "firefox":
        pytest.skip("Firefox can't imitate a phone")
    command = person.browser.execute_cdp_cmd
    command("Emulation.setDeviceMetricsOverride", {"width": 360, "height": 680, "deviceScaleFactor": 1, "mobile": True})
    command("Emulation.setTouchEmulationEnabled", {"enabled": True})
    yield person
    command("Emulation.setTouchEmulationEnabled", {"enabled": False})
    command("Emulation.clearDeviceMetricsOverride", {})


def test_results_stay_in_view_while_a_slider_is_dragged_to_zero(person):
    person.opens("?id=f0/0.png")
    person.sees_results(id="f0/0.png")
    person.sees_in_view("#results .picture")
    person.clicks("Adjust")
    slider = person.control("Texture", "input")
    place = slider.rect
    person.drags(slider, (person.shares("#aspects")["Texture"] / 100, 0.5), (-0.1, 0.5), "touch")
    eventually(lambda: "fine-patterns" in (person.asked("weights") or ["fine-patterns"]), False)
    person.sees_results(id="f0/0.png", weights=person.asked("weights"))
    assert (slider.rect, person.shares("#aspects")["Texture"]) == (place, 0)
    person.sees_in_view("#results .picture")
    person.clicks("Done")
    assert person.run("return document.documentElement.scrollWidth") == 360


def test_a_finger_draws_a_box(person, photo):
    person.opens()
    person.uploads(photo)
    person.clicks("Search a part")
    person.drags(person.element(".canvas"), (0.25, 0.01), (0.75, 0.5), "touch")
    person.clicks("Search this part")
    assert person.asked("box") == pytest.approx([160, 0, 320, 240], abs=3)
    person.sees_results(photo, box=person.asked("box"))
