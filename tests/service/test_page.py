"""The search page, in a real browser."""

import re
import shutil
from base64 import b64encode

import pytest
from playwright.sync_api import expect, sync_playwright

from cbir_faiss import Index
from tests.support import encoded, ids_of, picture

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = "<img src=x onerror=alert(1)>/?#%.png"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


@pytest.fixture(scope="module")
def site(tmp_path_factory, serve):
    folder = tmp_path_factory.mktemp("site")
    index = Index.create(folder / "index")
    index.add_many((f"f{number % 4}/{number}", picture(number, number % 4), {"n": number}) for number in range(48))
    index.add(MARKUP, picture(99), {"<b>note</b>": "<script>alert(2)</script>"})
    with serve(folder / "index", folder / "log") as (_, client), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])
        yield index, browser, str(client.base_url)
        browser.close()


@pytest.fixture
def page(site):
    _, browser, address = site
    page, faults = browser.new_page(base_url=address), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on(
        "request", lambda request: request.url.startswith((address, "blob:", "data:")) or faults.append(request.url)
    )
    yield page
    page.close()
    assert faults == []


def shows(page, site, *image, **options):
    expect(page.locator("#results p")).to_have_text(ids_of(site[0].search(*image, k=30, **options)))


def test_clicking_searches_and_the_address_holds_the_query(page, site):
    page.goto("/")
    page.get_by_label("Search from f0/0", exact=True).click()
    shows(page, site, id="f0/0")
    page.get_by_role("button", name="hierarchical").click()
    shows(page, site, id="f0/0", preset="hierarchical")
    expect(page).to_have_url(re.compile("preset=hierarchical"))
    page.reload()
    shows(page, site, id="f0/0", preset="hierarchical")
    page.go_back()
    expect(page.locator("#status")).to_contain_text("Choose a picture")


def test_sliders_filters_and_marks_work_by_keyboard(page, site):
    page.goto("/?id=f1/1&preset=texture")
    shows(page, site, id="f1/1", preset="texture")
    page.locator("input[name=fine-patterns]").press("End")
    options = {"id": "f1/1", "weights": {"fine-patterns": 4, "coarse-patterns": 1}}
    shows(page, site, **options)
    page.get_by_text("Filters").press("Enter")
    page.get_by_label("Metadata key").fill("n")
    page.get_by_label("Value").fill("10..30")
    page.keyboard.press("Enter")
    options["where"] = {"n": {"gte": 10, "lte": 30}}
    shows(page, site, **options)
    page.get_by_label("More like f2/10").press("Enter")
    page.get_by_label("Fewer like f1/13").press("Space")
    shows(page, site, **options, relevant=["f2/10"], irrelevant=["f1/13"])
    page.locator(".picture").first.press("ArrowRight")
    expect(page.locator(".picture").nth(1)).to_be_focused()


@pytest.mark.parametrize("way", ["pick", "drop", "paste"])
def test_an_image_can_be_picked_dropped_or_pasted(page, site, way):
    image = encoded(picture(70, 2))
    page.goto("/")
    expect(page.locator("#status")).to_contain_text("Choose")
    if way == "pick":
        page.set_input_files("#file", {"name": "q.png", "mimeType": "image/png", "buffer": image})
    else:
        script = """([text, way]) => {
            const data = new DataTransfer();
            data.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], "q.png"));
            const carried = {dataTransfer: data, clipboardData: data};
            dispatchEvent(new (way == "drop" ? DragEvent : ClipboardEvent)(way, carried));
        }"""
        page.evaluate(script, [b64encode(image).decode(), way])
    shows(page, site, image)


def test_the_palette_picker_on_a_phone(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/")
    page.get_by_text("Palette").click()
    page.get_by_text("Search these colors").click()
    shows(page, site, palette="#d22:3,navy:1")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_names_and_metadata_stay_text(page):
    page.goto("/?id=f0/0")
    page.get_by_text("Show more").click()
    thumbnail = page.get_by_label(f"Search from {MARKUP}").locator("img")
    thumbnail.scroll_into_view_if_needed()
    expect(thumbnail).to_have_js_property("naturalWidth", 256)
    page.get_by_label(f"Why {MARKUP} matched").click()
    expect(page.locator("#why")).to_contain_text("<b>note</b><script>alert(2)</script>")


def test_the_page_asks_for_a_token_when_reads_need_one(page, site):
    def guard(route):  # as the service does on a public address
        if route.request.headers.get("authorization") == "Bearer secret":
            route.continue_()
        else:
            route.fulfill(status=401)

    page.route(re.compile("/(info|search|thumbnails)"), guard)
    page.goto("/?id=f0/0")
    page.get_by_label("Token", exact=True).fill("secret")
    page.keyboard.press("Enter")
    shows(page, site, id="f0/0")
    expect(page.locator(".picture img").first).to_have_js_property("naturalWidth", 256)


def test_an_error_is_shown(page):
    page.goto("/?id=nobody")
    expect(page.get_by_role("alert")).to_contain_text('No image with the id "nobody"')
