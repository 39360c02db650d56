"""The examples in the docstrings, the README and docs/ run."""

import dataclasses
import doctest
import importlib
import inspect
import re
import shlex
from pathlib import Path

import pytest

import unrisk_fast as ur
from unrisk_fast._cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = ["", "baselines", "kernels", "plots", "sklearn", "torch", "dask"]
METHOD = (ROOT / "docs/method.md").read_text()
COMMAND = re.compile(r"^\$ unrisk (.*)\n((?:(?!\$).*\n)*)(?:\$ echo \$\?\n(\d+))?", re.MULTILINE)


def public(module):
    """Each public function and class, by name."""
    if module == "torch":
        pytest.importorskip("torch")
    home = importlib.import_module(f"unrisk_fast.{module}".rstrip("."))
    things = {name: getattr(home, name) for name in home.__all__}
    return {name: thing for name, thing in things.items() if not inspect.ismodule(thing)}


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_has_an_example_that_runs(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parser = doctest.DocTestParser()
    runner = doctest.DocTestRunner()
    shared = {}
    for example in parser.get_examples(ur.__doc__):
        exec(example.source, shared)
    for name, thing in public(module).items():
        names = vars(inspect.getmodule(thing)) | shared
        result = runner.run(parser.get_doctest(inspect.getdoc(thing), names, name, None, 0))
        assert result.attempted and not result.failed, name


@pytest.mark.parametrize("module", MODULES)
def test_every_parameter_and_result_is_described(module):
    for name, thing in public(module).items():
        members = vars(thing).items() if inspect.isclass(thing) else []
        calls = {key: getattr(thing, key) for key, _ in members if key[0] != "_"}
        calls = {
            key: x for key, x in calls.items() if inspect.isroutine(x) and "request" not in key
        }
        is_made = "__init__" in dict(members) and not dataclasses.is_dataclass(thing)
        for key, call in (calls | ({name: thing} if is_made or not members else {})).items():
            words = set(re.findall(r"\w+", call.__doc__ or ""))
            assert {*inspect.signature(call).parameters} - {"self"} <= words, (name, key)
        if inspect.isfunction(thing) and thing.__annotations__["return"] is not None:
            assert "Returns\n" in thing.__doc__, name


def test_the_code_cites_every_formula_and_no_other():
    source = "".join(path.read_text() for path in ROOT.glob("src/**/*.py"))
    assert set(re.findall(r"\(M\d+\)", source)) == set(
        re.findall(r"\(M\d+\)$", METHOD, re.MULTILINE)
    )


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), (file, anchor)


def wording(text):
    """Numbers vary with the libraries' versions, and the spacing of a table varies with them."""
    return " ".join(re.sub(r"\d[\d,]*\.\d+", "0", text).split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_pages(page, tmp_path, monkeypatch, capsys):
    """A page's Python blocks, and its commands that start with ``$ unrisk``, run in order. A
    command exits with 0, unless ``$ echo $?`` follows it and shows another code. It prints the
    lines that are shown under it, in which ``...`` stands for anything."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(python|console)\n(.*?)```", page.read_text(), re.DOTALL):
        if "import torch" in code:
            pytest.importorskip("torch")
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        for line, shown, exit_code in COMMAND.findall(code):
            capsys.readouterr()
            assert main(shlex.split(line, comments=True)) == int(exit_code or 0), line
            printed = wording(" ".join(capsys.readouterr()))
            for piece in re.split(r"\n|\.\.\.", shown):
                assert wording(piece) in printed, line
