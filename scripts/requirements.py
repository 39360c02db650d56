"""Prints what the package needs with some extras, such as ``sklearn,plots``, or ``base``."""

import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"] | {"base": []}


def of_extras(names: str) -> Iterator[str]:
    for name in names.split(","):
        for requirement in EXTRAS[name]:
            own = re.fullmatch(rf"{PROJECT['name']}\[(.*)\]", requirement)
            yield from of_extras(own[1]) if own else [requirement]


if __name__ == "__main__":
    print(*PROJECT["dependencies"], *of_extras(sys.argv[1]), sep="\n")
