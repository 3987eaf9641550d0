"""Someone at a browser, who finds things by their words and waits for the page to settle."""

import time
from base64 import b64encode

from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import ActionChains
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.support.select import Select

from tests.support import ids_of

PATIENCE = 30  # seconds; only a failing test waits that long

FIND = """
const label = arguments[0], scope = document.querySelector("dialog[open]") ?? document;
const controls = [...scope.querySelectorAll("a, button, input, select, summary, label.check")];
const named = (each) => (each.getAttribute("aria-label") ?? each.innerText.split("\\n")[0].trim()) === label;
return controls.find((each) => each.checkVisibility() && named(each) && each.matches(arguments[1]));
"""
# A picture is known by its pixels, as its address says nothing.
PIXELS = """
const image = arguments[0];
if (!image.naturalWidth) return null;
const painter = new OffscreenCanvas(image.naturalWidth, image.naturalHeight).getContext("2d");
painter.drawImage(image, 0, 0);
return [...painter.getImageData(image.naturalWidth / 2, image.naturalHeight / 2, 1, 1).data.slice(0, 3)];
"""
CARRY_FILE = """
const [way, name, text] = arguments, carried = new DataTransfer();
carried.items.add(new File([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))], name));
const event = new Event(way, { bubbles: true, cancelable: true });
document.body.dispatchEvent(Object.assign(event, { dataTransfer: carried, clipboardData: carried }));
"""


def eventually(read, expected):
    """Wait until `read()` gives what is expected."""
    deadline = time.monotonic() + PATIENCE
    while (found := _attempt(read)) != expected and time.monotonic() < deadline:
        time.sleep(0.03)
    assert found == expected, f"waited for {expected!r}, but found {found!r}"


def _attempt(read):
    try:
        return read()
    except StaleElementReferenceException as error:
        return error


class Containing(str):
    """Equals any text that contains it."""

    def __eq__(self, other):
        return isinstance(other, str) and str(self) in other

    def __ne__(self, other):
        return not self == other


class Person:
    def __init__(self, browser, site):
        self.browser, self.site = browser, site
        self.run = browser.execute_script

    def opens(self, query=""):
        self.browser.get(self.site.address + query)

    def control(self, label, kind="*"):
        eventually(lambda: self.run(FIND, label, kind) is not None and label, label)
        control = self.run(FIND, label, kind)
        self.run("arguments[0].scrollIntoView({ block: 'nearest' })", control)
        return control

    def element(self, selector):
        eventually(lambda: bool(self.all(selector)) and selector, selector)
        return self.browser.find_element("css selector", selector)

    def all(self, selector, expression="true"):
        """Return a JavaScript expression's value for `each` element that the selector finds."""
        return self.run(f"return [...document.querySelectorAll(arguments[0])].map((each) => {expression})", selector)

    def clicks(self, label):
        control = self.control(label, ":not(input, select, :disabled)")
        # A hand moves between clicks. Without this, two at one place would be a double click.
        self.mouse().move_to_element(self.element("body")).move_to_element(control).perform()
        control.click()

    def mouse(self):
        return ActionChains(self.browser, duration=0)

    def presses(self, *keys):
        self.browser.switch_to.active_element.send_keys(*keys)

    def types(self, label, text):
        self.control(label, "input").send_keys(text)

    def chooses(self, label, option):
        menu = Select(self.control(label, "select"))
        eventually(lambda: option in [each.text for each in menu.options], True)
        menu.select_by_visible_text(option)

    def uploads(self, path):
        self.element("#file").send_keys(str(path))

    def carries(self, way, name, content):
        """Drop or paste a file."""
        self.element("#drop")
        self.run(CARRY_FILE, way, name, b64encode(content).decode())

    def drags(self, element, start, end, pointer="mouse"):
        """Drag between two points of an element, given as shares of its width and height."""
        area = self.run("return arguments[0].getBoundingClientRect().toJSON()", element)
        start, end = ((area["x"] + x * area["width"], area["y"] + y * area["height"]) for x, y in (start, end))
        actions = ActionBuilder(self.browser, mouse=PointerInput(pointer, pointer), duration=0)
        actions.pointer_action.move_to_location(*start).pointer_down()
        for step in range(1, 9):
            actions.pointer_action.move_to_location(*(a + (b - a) * step / 8 for a, b in zip(start, end, strict=True)))
        actions.pointer_action.pointer_up()
        actions.perform()

    def results(self):
        """Return the ids on screen, or None while a search is under way."""
        script = """const list = document.querySelector("#results[aria-busy=false]");
            return list && [...list.querySelectorAll(".name")].map((name) => name.textContent)"""
        return self.run(script)

    def sees_results(self, image=None, k=30, **options):
        """Check that the page ranks as the library does, and return those ids."""
        expected = ids_of(self.site.index.search(image, k=k, **options))
        eventually(self.results, expected)
        return expected

    def reads(self, selector, words):
        eventually(lambda: "\n".join(self.all(selector, "each.innerText")), Containing(words))

    def sees_none(self, selector):
        eventually(lambda: self.all(selector), [])

    def sees_in_view(self, selector):
        """Check that the first such element is on screen, with nothing over its middle."""
        script = """const area = arguments[0].getBoundingClientRect();
            const top = document.elementFromPoint(area.x + area.width / 2, area.y + area.height / 2);
            return arguments[0].contains(top)"""
        eventually(lambda: self.run(script, self.element(selector)), True)

    def color_of(self, selector):
        return self.run(PIXELS, self.element(selector))

    def shares(self, region):
        """Return the values of a region's sliders, by their labels."""
        return dict(self.all(f"{region} [type=range]", "[each.ariaLabel, each.valueAsNumber]"))

    def focused(self):
        return self.run("const each = document.activeElement; return each.ariaLabel ?? (each.id || each.localName)")

    def asked(self, name):
        """Return a structured part of the query in the address."""
        return self.run("return JSON.parse(new URLSearchParams(location.search).get(arguments[0]))", name)
