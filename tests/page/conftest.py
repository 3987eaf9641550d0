import os
import shutil

import pytest
from PIL import Image
from selenium import webdriver

from cbir_faiss import Index
from tests.page.person import Person
from tests.page.site import Site
from tests.support import picture, save

PROGRAMS = {
    "chromium": (["chromium", "chromium-browser", "google-chrome"], "chromedriver"),
    "firefox": (["firefox"], "geckodriver"),
}
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="package", params=list(PROGRAMS))
def browser(request):
    names, driver_name = PROGRAMS[request.param]
    program, driver = next(filter(None, map(shutil.which, names)), None), shutil.which(driver_name)
    if not (program and driver):
        pytest.skip(f"needs {names[0]} and {driver_name} on the PATH")
    with (_chromium if request.param == "chromium" else _firefox)(program, driver) as browser:
        browser.set_window_size(1280, 900)
        yield browser


def _chromium(program, driver):
    options = webdriver.ChromeOptions()
    options.binary_location = program
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for argument in ["--headless", "--disable-gpu", "--disable-dev-shm-usage", *QUIET, *["--no-sandbox"] * is_root]:
        options.add_argument(argument)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def _firefox(program, driver):
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("--headless")
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """An index of 72 products, with three pictures for each SKU. Tests only read it."""
    root, metadata = tmp_path_factory.mktemp("shop"), {}
    for number in range(72):
        id = f"f{number % 4}/{number}.png"
        save(root / "photos" / id, number, number % 4)
        metadata[id] = {
            "price": number / 2,
            "sku": f"s{number // 3}",
            "brand": ["acme", "zed", "<10"][number % 3],
            "taken": f"2024-{number % 12 + 1:02}-15T10:00:00",
            "width": 5,  # of the product, not of the picture
        } | ({"sale": True} if number % 9 == 0 else {})
    with Index.build(root / "photos", root / "index", metadata=metadata) as index:
        yield index


@pytest.fixture(scope="package")
def site(shop):
    with Site(shop) as site:
        yield site


@pytest.fixture
def visitor(browser):
    """A function that gives a person at a site. Afterwards, the page must have logged no fault of its own."""
    yield lambda site: Person(browser, site)
    browser.get("about:blank")
    if browser.name != "firefox":  # whose driver has no log
        assert [entry for entry in browser.get_log("browser") if entry["source"] in ("javascript", "security")] == []


@pytest.fixture
def person(visitor, site):
    return visitor(site)


@pytest.fixture
def photo(tmp_path):
    """A picture that is not in the shop, in a format that browsers can't show."""
    Image.fromarray(picture(700, 2, (640, 480))).save(tmp_path / "mine.tif")
    return tmp_path / "mine.tif"
