"""A slow or stopped service, a changing index, and awkward names."""

import numpy as np
from PIL import Image
from selenium.webdriver import Keys

from cbir_faiss import Index
from tests.page.person import eventually
from tests.page.site import Site
from tests.support import SMALL, picture, save


def test_a_slow_search_shows_work_and_never_old_results(person):
    person.opens("?id=f0/0.png")
    first, *_ = person.sees_results(id="f0/0.png")
    with person.site.holding("/search"):
        person.clicks(f"Search from {first}")
        person.reads("#status", "Searching…")
        person.reads("h1", first)
        assert person.all("#results .name") == []
        person.clicks("Color")
        person.clicks("Search for blue")
    person.sees_results(palette="#2f66cc")
    assert person.all("#status", "each.innerText") == ["The closest 30"]


def test_a_stopped_service_is_named_in_view_and_can_be_tried_again(person):
    person.opens("?id=f0/0.png")
    ids = person.sees_results(id="f0/0.png")
    with person.site.stopped():
        person.clicks("Show more")
        person.reads("#error", "The service can't be reached.")
        person.sees_in_view("#error")
        assert person.results() == ids
        person.clicks(f"More like {ids[-1]}")
        person.sees_none("#results")
        person.sees_in_view("#error")
        assert person.all("#status", "each.innerText") == [""]
    person.clicks("Try again")
    person.sees_results(id="f0/0.png", relevant=[ids[-1]], k=60)
    person.sees_none(".absent")


def test_the_page_follows_a_changing_index(visitor, tmp_path):
    def build():
        Index.build(folder, tmp_path / "index", descriptors=SMALL).close()
        person.run("dispatchEvent(new Event('focus'))")  # as on coming back from the terminal

    def is_red(id):
        color = person.color_of(f'[aria-label="Search from {id}"] img')
        return color and color[0] > color[2]

    folder = tmp_path / "photos"
    with Index.create(tmp_path / "index", descriptors=SMALL) as index, Site(index) as site:
        person = visitor(site)
        person.opens()
        person.reads("#ending", "no pictures yet")
        for number in range(4):
            save(folder / f"{number}.png", number)
        for name in ("red", "blue"):
            Image.new("RGB", (60, 40), name).save(folder / f"{name}.png")
        build()
        person.reads("#total", "6 pictures")
        person.clicks("Search from 0.png")
        person.sees_results(id="0.png")
        person.clicks("More like 1.png")
        person.sees_results(id="0.png", relevant=["1.png"])
        eventually(lambda: (is_red("red.png"), is_red("blue.png")), (True, False))

        for old, new in (("red", "swap"), ("blue", "red"), ("swap", "blue")):
            (folder / f"{old}.png").rename(folder / f"{new}.png")
        (folder / "1.png").unlink()
        Image.fromarray(np.random.default_rng().integers(0, 256, (9, 9, 3), np.uint8)).save(folder / "gone.png")
        Index.build(folder, tmp_path / "index").close()
        (folder / "gone.png").unlink()
        person.run("dispatchEvent(new Event('focus'))")
        person.clicks("Refresh the results")
        person.sees_results(id="0.png")
        person.reads("#notice", "no longer marked: 1.png")
        eventually(lambda: (is_red("red.png"), is_red("blue.png")), (False, True))
        person.reads(".absent", "its file can't be read")


def test_names_and_metadata_stay_text_and_long_names_keep_both_ends(visitor, empty):
    markup, long = "<img src=x onerror=alert(1)>/?#%.png", "shoes/" + "very-long-" * 12 + "side-0042.jpg"
    empty.add(markup, picture(1), {"<b>note</b>": "<script>alert(2)</script>"})
    empty.add(long, picture(2))
    with Site(empty) as site:
        person = visitor(site)
        person.opens()
        person.clicks(f"Search from {markup}")
        person.sees_results(id=markup)
        person.sees_in_view("#results .name > :first-child")
        assert person.all("#results .name > :last-child", "[each.innerText, each.scrollWidth - each.clientWidth]") == [
            ["ide-0042.jpg", 0]
        ]
        person.browser.back()
        person.clicks(f"View {markup}")
        person.reads("#viewer dl", "<b>note</b>\n<script>alert(2)</script>")
        eventually(lambda: person.color_of("#viewer img") is None, False)


def test_a_published_index_below_a_prefix_and_behind_a_token(visitor, shop, new_database):
    url = new_database()
    shop.publish(url)
    with Index.open(url) as index, Site(index, root_path="/shop/photos", token="clé-鍵", public=True) as site:
        person = visitor(site)
        person.opens("?id=f0/0.png")
        person.types("Token", "неверно" + Keys.ENTER)
        person.reads("[role=alert]", "That token is wrong")
        person.types("Token", "clé-鍵" + Keys.ENTER)
        person.sees_results(id="f0/0.png")
        person.chooses("Filter by", "brand")
        person.types("Value", "zed" + Keys.ENTER)
        person.sees_results(id="f0/0.png", where={"brand": "zed"})
        eventually(lambda: len(person.all("#results img")), 24)
        person.clicks("cbir-faiss, start again")
        person.clicks("View f0/0.png")
        person.browser.refresh()
        person.reads("#viewer", "96 × 64 pixels")
        assert person.browser.current_url.startswith(site.address)
        assert all(path.startswith("/shop/photos/") for path in site.requests)
