"""Each way to ask, and each way to steer the results."""

import pytest
from selenium.webdriver import Keys

from tests.page.person import eventually
from tests.support import encoded, picture


def test_a_picture_can_be_dropped_or_pasted(person):
    person.opens()
    for way, seed in (("drop", 70), ("paste", 71)):
        image = encoded(picture(seed, seed % 4))
        person.carries(way, f"{way}.png", image)
        person.sees_results(image)
    person.carries("drop", "Holiday", b"")  # as a folder reads
    person.reads("#notice", "“Holiday” can't be read: it is a folder")
    person.carries("drop", "notes.txt", b"not a picture")
    person.reads("#error", "The search from “notes.txt” didn't work")


def test_a_result_dragged_to_the_drop_zone_is_searched_from(person):
    if person.browser.name == "firefox":
        pytest.skip("geckodriver can't start a drag")
    person.opens("?id=f0/0.png")
    first, *_ = person.sees_results(id="f0/0.png")
    source, zone = person.control(f"Search from {first}"), person.element("#drop")
    person.mouse().click_and_hold(source).move_by_offset(-20, 0).move_to_element(zone).move_by_offset(
        2, 2
    ).release().perform()
    person.sees_results(id=first)


def test_a_double_click_acts_once(person):
    def double_click(label, wait):
        person.mouse().click(person.control(label)).perform()
        wait()
        # Sent by script, as the page may take longer to answer than a double click does.
        person.run("""const target = [...document.querySelectorAll(":hover")].at(-1);
            target.dispatchEvent(new MouseEvent("click", { detail: 2, bubbles: true, cancelable: true }))""")

    person.opens("?id=f0/0.png")
    second = person.sees_results(id="f0/0.png")[1]
    double_click(f"Search from {second}", lambda: person.sees_results(id=second))
    first, *_ = person.sees_results(id=second)
    double_click(f"Fewer like {first}", lambda: person.sees_results(id=second, irrelevant=[first]))
    assert len(person.all("#marks li")) == 1


def test_aspects_share_out_the_weights_of_their_descriptors(person):
    aspects = {name: each["aspect"] for name, each in person.site.index.info()["descriptors"].items()}
    person.opens("?id=f0/0.png&preset=texture")
    person.sees_results(id="f0/0.png", preset="texture")
    assert person.shares("#aspects") == {"Color": 0, "Texture": 100, "Shape": 0}
    person.site.requests.clear()
    person.types("Color", Keys.RIGHT * 25)
    eventually(
        lambda: round(
            sum((person.asked("weights") or {}).get(name, 0) for name in aspects if aspects[name] == "color")
        ),
        25,
    )
    weights = person.asked("weights")
    assert weights["fine-patterns"] == weights["coarse-patterns"] == 37.5
    assert person.shares("#aspects") == {"Color": 25, "Texture": 75, "Shape": 0}
    person.sees_results(id="f0/0.png", weights=weights)
    person.clicks("Fine-tune")
    person.reads("#descriptors", person.site.index.info()["descriptors"]["kdeh-hue"]["summary"])
    person.types("kdeh-hue", Keys.END)
    person.clicks("Favor look-alike groups")
    person.sees_results(id="f0/0.png", weights={"kdeh-hue": 100}, rerank="graph")


def test_a_palette_keeps_its_shares_and_a_change_of_color_drops_the_marks(person):
    person.opens("?palette=red:70,navy:30")
    first, *_ = person.sees_results(palette="red:70,navy:30")
    assert person.all("#presets :disabled", "each.innerText") == [
        "Overall look",
        "Texture",
        "Shape",
        "Copies",
        "Corners",
    ]
    person.clicks(f"More like {first}")
    person.sees_results(palette="red:70,navy:30", relevant=[first])
    choose = (
        "arguments[0].value = '#00ff00'; arguments[0].dispatchEvent(new Event('input'))"  # the picker is the system's
    )
    person.run(choose, person.control("Choose color 1"))
    person.sees_results(palette="lime:70,navy:30")
    assert person.shares("#palette") == {"Share of color 1": 70, "Share of color 2": 30}
    person.clicks("Add a color")
    eventually(lambda: list(person.shares("#palette").values()), [47, 20, 33])


def test_marks_stay_in_view_and_the_keyboard_keeps_its_place(person):
    person.opens()
    person.control("Search from f0/0.png").send_keys(Keys.ENTER)
    first, second, *_ = person.sees_results(id="f0/0.png")
    assert person.focused() == "main"
    person.control(f"Search from {first}").send_keys(Keys.RIGHT)
    assert person.focused() == f"Search from {second}"
    person.control(f"More like {second}").send_keys(Keys.SPACE)
    person.sees_results(id="f0/0.png", relevant=[second])
    assert person.focused() == f"More like {second}"
    last = person.results()[-1]
    person.control(f"Fewer like {last}").send_keys(Keys.ENTER)
    ids = person.sees_results(id="f0/0.png", relevant=[second], irrelevant=[last])
    assert last not in ids and person.focused() == f"Search from {ids[-1]}"
    person.sees_in_view("#marks .irrelevant")
    person.clicks(f"Undo “Fewer like {last}”")
    person.sees_results(id="f0/0.png", relevant=[second])
    person.clicks("Clear the marks")
    person.sees_results(id="f0/0.png")


def test_show_more_only_adds_and_says_why_it_ends_and_a_reason_stays_the_same(person):
    def reasons(id):
        person.clicks(f"View {id}")
        person.reads("#reason", "most alike in")
        bars = person.all(
            "#why li", "[each.className, parseFloat(each.children[1].style.getPropertyValue('--filled'))]"
        )
        person.reads("#reason", f"most alike in {max(bars, key=lambda bar: bar[1])[0]}.")
        person.clicks("Close")
        person.sees_none("dialog")
        return bars

    person.opens("?id=f2/2.png")
    ids = person.sees_results(id="f2/2.png")
    before = reasons(ids[3])
    for count in (60, 71):
        person.control("Show more").send_keys(Keys.ENTER)
        longer = person.sees_results(id="f2/2.png", k=count)
        assert longer[: len(ids)] == ids
        eventually(person.focused, f"Search from {longer[len(ids)]}")
        ids = longer
    person.reads("#ending", "There are no more pictures.")
    assert reasons(ids[3]) == before


def test_a_box_is_drawn_in_the_pixels_of_the_upload(person, photo):
    person.opens()
    person.uploads(photo)
    person.clicks("Search a part")
    canvas = person.element(".canvas")
    person.drags(canvas, (0.5, 0.5), (0.999, 0.999))
    person.clicks("Search this part")
    assert person.asked("box") == pytest.approx([320, 240, 320, 240], abs=3)
    person.sees_results(photo, box=person.asked("box"))
    person.clicks("Use the whole picture")
    person.sees_results(photo)


def test_a_box_on_a_stored_picture_by_keyboard(person):
    person.opens("?id=f3/3.png")
    person.clicks("Search a part")
    person.presses(Keys.LEFT, Keys.LEFT, Keys.SHIFT, Keys.DOWN)
    person.clicks("Search this part")
    assert person.asked("box") == [21, 16, 48, 34]
    copy = person.site.index.thumbnail("f3/3.png", 96)
    person.sees_results(copy, box=(21, 16, 48, 34), exclude=["f3/3.png"])
