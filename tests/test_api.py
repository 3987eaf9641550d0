"""The public API explains itself to an editor, and its examples run."""

import doctest
import inspect
import typing

import numpy as np
import pytest

import cbir_faiss
from cbir_faiss import Histogram, Index, evaluation
from cbir_faiss.demo import run_demo
from cbir_faiss.descriptors.color import Chroma
from cbir_faiss.descriptors.picture import Picture
from tests.support import picture

PUBLIC = {
    **{name: each for name, each in inspect.getmembers(Index, inspect.isroutine) if not name.startswith("_")},
    **{each.__name__: each for each in (evaluation.evaluate, evaluation.fit_weights, evaluation.select_features)},
    "rescaled_query": cbir_faiss.rescaled_query,
}


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_has_a_real_type_and_is_explained(name):
    function = PUBLIC[name]
    hints, text = typing.get_type_hints(function), inspect.getdoc(function)
    for parameter in inspect.signature(function).parameters.keys() - {"self"}:
        assert "typing.Any" not in str(hints[parameter]).replace("tuple[typing.Any, ...], numpy", "").split("numpy")[0]
        assert f"{parameter}:" in text or f"{parameter}," in text


def test_the_examples_run(tmp_path, monkeypatch):
    run_demo(tmp_path)
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    # Those that only read come first, as the others may change the demo's index.
    for name in sorted(PUBLIC, key=lambda name: name in vars(Index)):
        names = {"Index": Index, "index": Index.open("demo.cbir"), "np": np, "evaluate": evaluation.evaluate}
        runner.run(doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, None))
    assert runner.failures == 0
    assert runner.tries > 10


def test_a_built_in_descriptor_can_be_subclassed():
    class Mine(Chroma):
        pass

    assert issubclass(Mine, Histogram)
    np.testing.assert_array_equal(Mine().describe(Picture(picture(0))), Chroma().describe(Picture(picture(0))))
