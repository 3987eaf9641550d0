"""The references of the Python API and the command line, from their docstrings and help."""

import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any

from typer.main import get_command

import cbir_faiss
from cbir_faiss import evaluation
from cbir_faiss_cli.app import app

NOTICE = "Generated from the code by `make generated`."
SECTION = re.compile(r"^(Args|Returns|Yields|Raises):\n((?:    .*\n?)+)", re.MULTILINE)


def pages() -> dict[str, str]:
    return {"docs/api.md": "\n\n".join(_api()) + "\n", "docs/cli.md": "\n\n".join(_commands()) + "\n"}


def _commands() -> Iterator[str]:
    yield f"# Command line\n\n{NOTICE} Results go to standard output, and progress and messages to standard error."
    group: Any = get_command(app)
    for name, command in group.commands.items():
        context = command.context_class(command, info_name=f"cbir-faiss {name}", terminal_width=120)
        yield f"## {name}\n\n```text\n{command.get_help(context)}\n```"


def _api() -> Iterator[str]:
    yield f"# Python API\n\n{NOTICE} Import these names from `cbir_faiss`. The examples run in the demo's folder."
    yield from _class(cbir_faiss.Index)
    yield "## Query options"
    rows = (
        f"| `{name}` | `{each.default!r}` | {each.description} |"
        for name, each in cbir_faiss.Query.model_fields.items()
    )
    yield "\n".join(["| Option | Default | Meaning |", "| --- | --- | --- |", *rows])
    for kind in (cbir_faiss.Hits, cbir_faiss.Hit, cbir_faiss.Descriptor, cbir_faiss.Histogram):
        yield from _class(kind)
    yield "## Evaluation\n\nImport these from `cbir_faiss.evaluation`."
    for function in (evaluation.evaluate, evaluation.fit_weights, evaluation.select_features):
        yield _function(function.__name__, function)
    yield "## Errors"
    errors = (getattr(cbir_faiss, name) for name in cbir_faiss.__all__ if name.endswith("Error"))
    rows = (f"| `{each.__name__}` | `{each.__bases__[0].__name__}` | {each.__doc__} |" for each in errors)
    yield "\n".join(["| Error | A kind of | Meaning |", "| --- | --- | --- |", *rows])


def _class(kind: type) -> Iterator[str]:
    yield f"## {kind.__name__}\n\n{_markdown(inspect.getdoc(kind) or '')}"
    # The reading half of Index is a class of its own, which users needn't know.
    for owner in [*kind.__bases__, kind] if kind is cbir_faiss.Index else [kind]:
        for name, member in vars(owner).items():
            if name.startswith(("_", "model_")):
                continue
            if isinstance(member, property):
                yield f"### {kind.__name__}.{name}\n\n{_markdown(inspect.getdoc(member) or '')}"
            elif inspect.isroutine(member):
                yield _function(f"{kind.__name__}.{name}", getattr(kind, name))


def _function(name: str, function: Callable[..., object]) -> str:
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    call = signature.replace(parameters=parameters, return_annotation=signature.empty)
    return f"### {name}\n\n`{function.__name__}{call}`\n\n{_markdown(inspect.getdoc(function) or '')}"


def _markdown(docstring: str) -> str:
    def section(match: re.Match[str]) -> str:
        items = [" ".join(item.split()) for item in re.split(r"\n(?=    \S)", match[2])]
        if match[1] in ("Returns", "Yields"):
            return f"- **{match[1]}:** {' '.join(items)}\n"
        lead = "**Raises** " if match[1] == "Raises" else ""
        return "".join(f"- {lead}`{item.replace(':', '`:', 1)}\n" for item in items)

    text, prompt, example = docstring.partition(">>>")
    text = SECTION.sub(section, text).replace("\n\n- **", "\n- **").strip()
    return f"{text}\n\n```pycon\n{prompt}{example}\n```" if example else text
