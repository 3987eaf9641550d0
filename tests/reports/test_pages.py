"""The HTML of reports and of notebook output."""

import re
from html import unescape

import pytest

from cbir_faiss import Index, Query
from cbir_faiss.evaluation import evaluate
from cbir_faiss.reports import notebook
from cbir_faiss.reports.pages import Section, contact_sheet, evaluation_page
from tests.support import SMALL, ids_of, save

MARKUP = "a/<b>{{1+1}}.png"


@pytest.fixture
def index(photos, tmp_path):
    save(photos / MARKUP, 20, 0)
    metadata = {f"a/{number}.png": {"price": number + 0.5, "brand": "<i>"} for number in range(4)}
    with Index.build(photos, tmp_path / "index", descriptors=SMALL, metadata=metadata) as index:
        yield index


def words_in(html):
    return " ".join(unescape(re.sub(r"(?s)<style>.*</style>|<[^>]*>", " ", html)).split())


def sheet(index, **options):
    query = Query(id="a/0.png", **options)
    return words_in(contact_sheet(index, [Section("a/0.png", query, None, index.run(query, None))]).decode())


def test_a_contact_sheet_states_filters_marks_and_rerank(index):
    where = {"brand": ["<i>", "zed"], "price": {"gte": 1, "lt": 1234567.25}}
    words = sheet(index, where=where, relevant=["a/1.png"], irrelevant=["b/5.png"], rerank="graph")
    assert "Filters brand is <i> or zed; price from 1 below 1234567.25" in words
    assert "Marked relevant a/1.png Marked irrelevant b/5.png Feedback ridge Rerank graph" in words
    assert re.search(r"1\. a/1\.png distance [\d.]+, score [\d.]+ marked relevant", words)


def test_a_contact_sheet_states_what_was_left_out(index):
    where = {"brand": {"not": ["x", "y"]}, "price": {"exists": True}}
    words = sheet(index, where=where, group_by="price", exclude=["a/2.png"], max_distance=0)
    assert "Filters brand is not x or y; price is set One hit for each price" in words
    assert "Left out a/2.png Largest distance 0 " in words


def test_an_evaluation_suggests_a_cut_for_each_ranking_that_has_one(index):
    plain = evaluate(index)
    words = words_in(evaluation_page({"graph": evaluate(index, rerank="graph"), "plain": plain}).decode())
    cuts = re.findall(r"With (\w+) , try --max-distance (\S+)", words)
    assert cuts == [("plain", f"{plain.no_match.max_distance:g}")]


def test_a_plain_contact_sheet_states_only_its_weights(index):
    assert "Like a/0.png Weights kdeh-hue 1 The query 1." in sheet(index)


def test_a_contact_sheet_says_when_nothing_qualifies(index):
    assert sheet(index, where={"brand": "nobody"}).endswith("The query No image qualifies.")
    assert sheet(index, offset=50).endswith("No image qualifies beyond the first 50.")


def test_every_curve_has_a_look_of_its_own_even_in_gray(index):
    scores = evaluate(index)
    page = evaluation_page({f"ranking {number}": scores for number in range(30)}).decode()
    table = page[page.index("<table>") : page.index("</table>")]
    looks = re.findall(r'(?s)stroke-dasharray="(.*?)".*? d="(.*?)"', table)
    assert len(set(looks)) == len(looks) == 30


def test_hits_in_a_notebook_are_pictures_in_order(index):
    hits = index.search(id="a/0.png")
    index.remove("a/1.png")
    html = notebook.hits_html(hits, index.thumbnail, ["a <note>"])
    assert [unescape(id) for id in re.findall(r"<bdi.*?>(.*?)</bdi>", html)] == ids_of(hits)
    assert (html.count("data:image/jpeg"), html.count("no picture")) == (7, 1)
    assert MARKUP in words_in(html) and "Note: a <note>" in words_in(html)
    assert words_in(notebook.hits_html([], index.thumbnail)) == "No image qualifies."


def test_a_long_list_in_a_notebook_is_cut_short(index):
    html = notebook.hits_html(index.search(id="a/0.png") * 10, index.thumbnail)
    assert html.count("<img") == 60
    assert "the first 60 of 80 hits" in html


def test_an_evaluation_in_a_notebook_is_a_table_by_round_and_class(index):
    result = evaluate(index, rounds=1, at=[2])
    rows = [words_in(row).split() for row in re.findall(r"(?s)<tr>.*?</tr>", notebook.evaluation_html(result))]
    assert [row[0] for row in rows] == ["queries", "Round", "Round", "a", "b"]
    assert rows[3][1:3] == ["5", f"{result.classes['a'].precision[2]:.3f}"]
    assert rows[2][-1] == f"{result.map:.3f}"
