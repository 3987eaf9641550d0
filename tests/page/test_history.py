"""Back, Forward, reloads and links all show what was there."""

from selenium.webdriver import Keys

from tests.page.person import eventually

START = "Pick a picture"


def test_an_upload_survives_back_skipping_and_a_reload(person, photo):
    content = photo.read_bytes()
    person.opens()
    person.uploads(photo)
    first, *_ = person.sees_results(content)
    eventually(lambda: person.color_of("#example img") is None, False)
    photo.rename(photo.with_name("renamed.tif"))
    person.clicks(f"Search from {first}")
    person.sees_results(id=first)
    person.browser.back()
    person.sees_results(content)
    person.run("document.querySelector('.skip').focus()")
    person.presses(Keys.ENTER)
    assert person.focused() == "main"
    person.browser.refresh()
    person.sees_results(content)
    person.reads("h1", "mine.tif")
    person.browser.forward()
    person.sees_results(id=first)
    person.browser.back()
    person.clicks("cbir-faiss, start again")
    person.reads("h1", START)


def test_a_link_to_someone_elses_upload_asks_for_the_file_and_keeps_the_settings(person, photo):
    person.opens("?upload=1-2&name=mine.tif&preset=texture&relevant=f2/6.png")
    person.reads("#error", "Choose “mine.tif” to run this search")
    person.uploads(photo)
    person.sees_results(photo, preset="texture", relevant=["f2/6.png"])


def test_back_restores_the_sliders_the_pages_and_the_place(person):
    person.opens("?id=f0/0.png")
    person.sees_results(id="f0/0.png")
    person.types("Color", Keys.PAGE_UP)
    eventually(lambda: person.asked("weights") is None, False)
    weights, shares = person.asked("weights"), person.shares("#aspects")
    person.sees_results(id="f0/0.png", weights=weights)
    person.clicks("Show more")
    ids = person.sees_results(id="f0/0.png", weights=weights, k=60)
    link = person.control(f"Search from {ids[50]}")
    place = person.run("return scrollY")
    link.click()
    person.clicks("Texture")
    person.sees_results(id=ids[50], preset="texture")
    person.types("Shape", Keys.END)  # the slider keeps the focus, and Back comes before its search
    person.browser.back()
    person.sees_results(id="f0/0.png", weights=weights, k=60)
    assert person.shares("#aspects") == shares
    eventually(lambda: round(person.run("return scrollY") / 10), round(place / 10))


def test_the_large_view_is_a_step_that_back_closes(person):
    person.opens("?id=f1/1.png")
    first, second, *_ = person.sees_results(id="f1/1.png")
    person.clicks(f"View {first}")
    person.reads("#viewer", "96 × 64 pixels")
    person.presses(Keys.RIGHT)
    person.reads("#viewer h2", second)
    person.browser.back()
    person.sees_none("dialog")
    person.clicks(f"View {first}")
    person.presses(Keys.ESCAPE)
    person.sees_none("dialog")
    assert person.focused() == f"View {first}"
    person.browser.forward()
    person.clicks("Find pictures like this")
    person.sees_results(id=first)
    person.browser.back()
    person.sees_results(id="f1/1.png")
    person.sees_none("dialog")


def test_a_mangled_link_opens_without_its_bad_parts(person):
    person.opens('?id=f0/0.png&weights={"chroma":"x"}&where=[1]&box=7&shown=1e9&match={')
    person.sees_results(id="f0/0.png")
    person.opens("?id=f0/0.png&preset=absent")
    person.reads("#error", 'No preset named "absent"')
    person.clicks("Overall look")
    person.sees_results(id="f0/0.png")
