"""Data flows forward once, and what users get back has a public name."""

import ast
import dataclasses
import graphlib
import importlib.util
import inspect
import typing
from pathlib import Path

import pytest

import unrisk_fast as ur

SOURCE = Path(__file__).parents[1] / "src" / "unrisk_fast"
ORDER = [
    *("_core", "kernels", "_data", "_targets", "_read", "_check", "_summarise", "_shift", "_fit"),
    *("_judge", "_report", "baselines", "_monitor", "_jobs", "_learn", "plots", "sklearn", "torch"),
    *("dask", "_demo", "_cli"),
]
# The command line may use the public names, as any program may.
PUBLIC = {"_cli": ur.__all__}


def imported_parts(path):
    depth = len(path.relative_to(SOURCE).parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            yield from [node.module.split(".")[0]] if node.module else (x.name for x in node.names)


@pytest.mark.parametrize("part", ORDER)
def test_a_part_imports_only_those_before_it(part):
    files = [*SOURCE.glob(f"{part}.py"), *SOURCE.glob(f"{part}/**/*.py")]
    allowed = {*ORDER[: ORDER.index(part) + 1], "__version__", *PUBLIC.get(part, ())}
    assert files and {name for path in files for name in imported_parts(path)} <= allowed


def test_the_command_line_imports_only_jobs_and_ways_to_print():
    jobs = {"backtest", "compare", "estimate", "files", "monitor", "upgrade"}
    others = {"_core.errors", "_data.storage", "_report.alerts", "_report.render", "_demo"}
    allowed = {f"_jobs.{job}" for job in jobs} | others | {"kernels._backend"}
    for path in SOURCE.glob("_cli/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == 2:
                for alias in node.names:
                    name = f"{node.module}.{alias.name}" if node.module else alias.name
                    is_public = not name.startswith("_") and "._" not in name
                    assert is_public or {node.module, name} & {*allowed, "__version__"}, name


def test_no_modules_import_each_other():
    imports = {}
    for path in SOURCE.rglob("*.py"):
        *package, name = path.relative_to(SOURCE.parent).with_suffix("").parts
        origins = imports[".".join([*package, name])] = set()
        for node in ast.parse(path.read_text()).body:  # This leaves out type checkers' imports.
            if isinstance(node, ast.ImportFrom) and node.level:
                relative = "." * node.level + (node.module or "")
                origin = importlib.util.resolve_name(relative, ".".join(package))
                origins |= {origin, *(f"{origin}.{alias.name}" for alias in node.names)}
    assert "unrisk_fast._fit.reference.fitted" in imports["unrisk_fast._jobs.reference"]
    graphlib.TopologicalSorter(imports).prepare()  # This raises on a cycle, and names it.


def test_no_part_is_left_out_of_the_order():
    parts = {path.relative_to(SOURCE).parts[0].removesuffix(".py") for path in SOURCE.rglob("*.py")}
    assert parts - {"__init__", "__main__"} == set(ORDER)


def our_types(hint):
    if inspect.isclass(hint) and hint.__module__.startswith("unrisk_fast"):
        yield hint
    for inner in typing.get_args(hint):
        yield from our_types(inner)


@pytest.mark.parametrize("name", ur.__all__)
def test_every_result_type_has_a_public_name(name):
    thing = getattr(ur, name)
    members = vars(thing).items() if inspect.isclass(thing) else [(name, thing)]
    calls = [call for key, call in members if inspect.isfunction(call) and key[0] != "_"]
    hints = [call.__annotations__.get("return") for call in calls]
    if dataclasses.is_dataclass(thing):
        hints += [each.type for each in dataclasses.fields(thing) if each.name[0] != "_"]
    for cls in (cls for hint in hints for cls in our_types(hint)):
        assert getattr(ur, cls.__name__) is cls


def test_the_names_that_type_checkers_see_are_those_that_load():
    tree = ast.parse((SOURCE / "__init__.py").read_text())
    block = next(node for node in tree.body if isinstance(node, ast.If))
    assert {x.name for node in block.body for x in node.names} == set(ur.__all__)
