"""Lets pickles from release 0.1.0 load: they name modules that have since moved."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = ("_alignment", "_errors", "_estimation", "_learning", "_monitoring", "_scores", "_sketch")


class Retired:
    """Takes the fields of a private class. Whatever holds one rebuilds its fit, or drops it."""

    predict = None  # bound methods of that name were pickled too


class OldModules:
    """An import hook, which is asked only once the usual ones have found nothing."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, rest = name.partition(".")
        moved = package == __package__ and rest.partition(".")[0] in MOVED
        return ModuleSpec(name, self, is_package=True) if moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> object:
            if name.startswith("__"):
                raise AttributeError(name)
            return getattr(sys.modules[str(__package__)], name, Retired)

        vars(module)["__getattr__"] = find
