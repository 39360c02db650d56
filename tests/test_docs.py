"""The examples in the docstrings, the README and docs/ run."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

from unrisk_fast._cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = [path for path in sorted(ROOT.glob("src/**/*.py")) if ">>>" in path.read_text()]


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.stem)
def test_docstrings(path):
    result = doctest.testmod(
        importlib.import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    )
    assert result.attempted and not result.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_pages(page, tmp_path, monkeypatch):
    """A page's Python blocks, and its commands that start with ``$ unrisk``, in order."""
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {}
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists(), target
    for language, code in re.findall(r"```(python|console)\n(.*?)```", text, re.DOTALL):
        if "import torch" in code:
            pytest.importorskip("torch")
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        for line in re.findall(r"^\$ unrisk (.*)", code, re.MULTILINE):
            assert main(shlex.split(line, comments=True)) == 0, line
