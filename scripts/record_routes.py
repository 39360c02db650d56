"""Pins the figures of the installed package in tests/data/routes.json. Run it from the project's
root. Name some routes to pin only those, after a change of method that was meant to move them."""

import json
import sys
import warnings
from pathlib import Path

sys.path.append("tests")
import one_model_routes
import routes

PINNED = Path("tests/data/routes.json")
ROUTES = routes.ROUTES | one_model_routes.ROUTES


def rounded(figures):
    return json.loads(json.dumps(figures), parse_float=lambda number: round(float(number), 7))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    pinned = json.loads(PINNED.read_text())
    for name in sys.argv[1:] or ROUTES:
        pinned[name] = rounded(routes.figures_of(ROUTES[name]()))
    lines = [f"{json.dumps(x)}: {json.dumps(pinned[x], separators=(',', ':'))}" for x in ROUTES]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
