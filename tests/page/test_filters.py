"""Filters mean what they say, or are refused with a reason."""

from selenium.webdriver import Keys

from tests.page.person import eventually


def test_the_opening_screen_is_filtered_and_values_are_suggested(person):
    person.site.requests.clear()
    person.opens()
    person.reads("#status", "30 of 72 pictures")
    assert {id[:2] for id in person.results()} == {"f0", "f1", "f2", "f3"}
    assert person.site.requests.count("/images") == 1
    person.chooses("Filter by", "brand")
    eventually(lambda: sorted(person.all("#values option", "each.value")), ["<10", "acme", "zed"])
    person.types("Value", "<10" + Keys.ENTER)  # a brand's name, not a range
    eventually(lambda: set(person.results() or ()), {f"f{number % 4}/{number}.png" for number in range(2, 72, 3)})
    person.clicks("Search from f2/2.png")
    person.sees_results(id="f2/2.png", where={"brand": "<10"})
    person.reads("#ending", "No other picture passes the filters.")


def test_ranges_are_read_as_people_write_them(person):
    person.opens("?id=f0/0.png")
    person.chooses("Filter by", "price")
    for text, bounds in [
        ("10..", {"gte": 10}),
        ("..20", {"gte": 10, "lte": 20}),
        ("12,50..20", {"gte": 12.5, "lte": 20}),
        ("5 .. 21", {"gte": 5, "lte": 21}),
        ("<10", {"gte": 5, "lt": 10}),
    ]:
        person.types("Value", text + Keys.ENTER)
        person.sees_results(id="f0/0.png", where={"price": bounds})
    person.reads("#filters", "price from 5 below 10")
    for text, problem in [
        ("1,234..", "two ways"),
        ("10..ten", "“ten” is not a number"),
        (">30", "Nothing lies from 30"),
    ]:
        person.types("Value", text + Keys.ENTER)
        person.reads("#filter [role=alert]", problem)
        person.types("Value", Keys.BACKSPACE * len(text))
    assert person.asked("where") == {"price": {"gte": 5, "lt": 10}}


def test_dates_negation_presence_and_groups(person):
    person.opens("?id=f0/0.png")
    person.chooses("Filter by", "taken")
    enter_date = (
        "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"  # typing is by locale
    )
    person.run(enter_date, person.control("From", "[type=date]"), "2024-03-01")
    person.run(enter_date, person.control("To", "[type=date]"), "2024-10-15")
    person.clicks("Add the filter")
    person.reads("#filters", "taken from 2024-03-01 up to 2024-10-15")
    person.chooses("Filter by", "brand")
    person.chooses("Test", "is not")
    person.types("Value", "acme" + Keys.ENTER)
    person.reads("#filters", "brand is not acme")
    person.chooses("Filter by", "sale")
    person.chooses("Test", "is not set")
    person.clicks("Add the filter")
    person.chooses("One result for each", "sku")
    where = {"taken": {"gte": "2024-03-01", "lte": "2024-10-15"}, "brand": {"not": "acme"}, "sale": {"exists": False}}
    person.sees_results(id="f0/0.png", where=where, group_by="sku")
    assert len(set(person.all(".badge", "each.innerText"))) == len(person.results()) > 1
    person.chooses("Filter by", "price")
    person.types("Value", ">99" + Keys.ENTER)
    person.reads("#ending", "No picture passes the filters")
    person.clicks("Remove the filter: price above 99")
    person.sees_results(id="f0/0.png", where=where, group_by="sku")
