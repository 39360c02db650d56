"""The command line's grammar."""

import argparse
import codecs
from typing import Any

from .. import __version__

EXIT_CODES = """exit codes:
  0    done
  2    bad input or usage
  3    a limit (--alert, --min-accuracy, --max-risk) was crossed
  4    a limit was given, but the estimate is unreliable or, under --alert, cannot tell
  5    the system failed, as with a full disk
  130  interrupted"""
FILES = "Parquet, Arrow, CSV, TSV, JSON Lines (gzip too), .npy or .npz; globs, folders, or -"


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _view(text: str) -> tuple[str, list[str]]:
    name, equals, columns = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write it as NAME=COLUMN,COLUMN,...")
    return name.strip(), _names(columns)


def _costs(text: str) -> list[float]:
    try:
        return [float(each) for each in text.replace(";", ",").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("write it as 0,1,5,0: a row for each true class") from None


def _encoding(text: str) -> str:
    try:
        "".encode(text)
        return codecs.lookup(text).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"there is no encoding {text!r}") from None


def _scores(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=FILES)
    add: Any = parser.add_argument_group("columns (default: <view>_<class>)").add_argument
    add("--views", type=_names, metavar="A,B,C", help="the views' prefixes, or whole columns")
    add("--view", type=_view, action="append", metavar="NAME=COLS", help="its columns, by class")
    add("--classes", type=_names, metavar="A,B", help="in order; --classes=-1,1 if one is negative")
    add("--model", type=_names, metavar="PREFIX", help="one model's scores, to be judged")
    about = (
        "that model's inputs: columns, or auto for all that could be; a reference remembers both"
    )
    add("--features", type=_names, metavar="A,B", help=about)
    add("--kind", choices=["auto", "logits", "probabilities", "votes"], default="auto")
    add("--loss", choices=["log", "squared", "additive"], default="log")
    add("--offset", metavar="COLUMN", help="A(x) for the additive loss")
    add("--weight", metavar="COLUMN", help="how many rows each one stands for")
    add("--allow-missing", action="store_true", help="accept a view that is absent from a row")
    add("--encoding", type=_encoding, help="of text without a BOM (default: UTF-8)")
    add("--no-quoting", action="store_true", help="read quotation marks as text")
    add("--skip-bad-rows", action="store_true", help="skip rows with a bad cell, and count them")


def _long_run(parser: argparse.ArgumentParser, rows: int) -> None:
    add: Any = parser.add_argument_group("long runs").add_argument
    add("--checkpoint", metavar="PATH", help="save progress here, and resume from it")
    add("--checkpoint-every", type=float, metavar="SECONDS", help="(default: 30)")
    add("--sample-size", type=int, default=rows, metavar="ROWS", help="(default: %(default)s)")
    add("--threads", type=int, metavar="N", help="(default: all allowed)")


def _reference(parser: argparse.ArgumentParser, label_required: bool = False) -> None:
    add: Any = parser.add_argument
    add("--reference", metavar="FILE", help="labelled scores from before the shift, or a saved one")
    add("--label", metavar="COLUMN", required=label_required, help="the column of true classes")


def _windows(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("windows")
    one: Any = group.add_mutually_exclusive_group().add_argument
    one("--time", metavar="COLUMN", help="by time, in UTC")
    one("--rows", type=int, metavar="N", help="by row count")
    group.add_argument("--segment", metavar="COLUMN", help="by a column's values; with either too")
    group.add_argument("--every", metavar="SPAN", help="15min, 6h, 1d (default), 1w, 1mo")
    group.add_argument(
        "--date-order", choices=["dmy", "mdy", "ymd"], help="for dates like 01/02/2024"
    )


def _labels(parser: argparse.ArgumentParser) -> None:
    add: Any = parser.add_argument
    add("--labels", metavar="FILE", help="a filled table from unrisk plan, or ids and labels")
    add("--on", metavar="COLUMN", help="the ids that join --labels to the logs")


def _decisions(parser: argparse.ArgumentParser) -> None:
    add: Any = parser.add_argument_group("decisions").add_argument
    add("--threshold", type=float, metavar="P", help="the second class is predicted from here up")
    add("--cost", type=_costs, metavar="0,1,5,0", help="of each prediction, for each true class")


def _results(parser: argparse.ArgumentParser) -> None:
    _labels(parser)
    parser.add_argument(
        "--label-sample",
        choices=["random", "chosen", "ignore"],
        help="how the logs' labelled rows were picked: at random; or otherwise, so that they are "
        "reweighted by their scores, or in an estimate from views only settle which class is which",
    )
    _decisions(parser)
    add: Any = parser.add_argument_group("results").add_argument
    add("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    add("--alert", action="append", metavar="LIMIT", help="such as 'f1 < 0.7'; repeat it")
    add("--min-accuracy", type=float, metavar="X", help="exit with 3 if the accuracy is lower")
    add("--max-risk", type=float, metavar="X", help="exit with 3 if the risk is higher")
    add("--html", metavar="PATH", help="write a self-contained report with plots")


def build_parser() -> argparse.ArgumentParser:
    style: Any = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    about = "Estimate a classifier's loss and accuracy without labels."
    closing = f"examples:\n  unrisk demo\n  unrisk estimate logs/\n\n{EXIT_CODES}"
    top = argparse.ArgumentParser("unrisk", description=about, epilog=closing, **style)
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *examples: str) -> Any:
        lines = "".join(f"  unrisk {name} {example}".rstrip() + "\n" for example in examples)
        about, closing = f"{summary.capitalize()}.", f"examples:\n{lines}\n{EXIT_CODES}"
        parser = commands.add_parser(name, help=summary, description=about, epilog=closing, **style)
        parser.add_argument("--json", action="store_true", help="print strict JSON")
        return parser

    parser = command(
        "estimate",
        "estimate from files of scores, or from sketches",
        "logs/ --reference model.ref",
        "scores.npz --json",
        "'logs/*.parquet' --reference valid.csv --label y --min-accuracy 0.9",
        "today.csv --label y --label-sample random",
    )
    _scores(parser)
    _reference(parser)
    parser.add_argument("--method", choices=["auto", "power", "lbfgs"], default="auto")
    parser.add_argument("--metrics", action="store_true", help="add precision, recall, F1 and more")
    parser.add_argument(
        "--second-pass",
        action=argparse.BooleanOptionalAction,
        help="read the files again, so that every figure uses every row "
        "(default: unless they are large text files, or there is a checkpoint)",
    )
    _results(parser)
    _long_run(parser, 50_000)

    parser = command("sketch", "sum up a shard in a small file", "part-7.parquet -o 7.sketch")
    _scores(parser)
    parser.add_argument("-o", "--output", required=True, metavar="PATH")
    _long_run(parser, 50_000)

    parser = command("merge", "merge sketches", "shards/*.sketch -o all.sketch")
    parser.add_argument("files", nargs="+", metavar="SKETCH")
    parser.add_argument("-o", "--output", required=True, metavar="PATH")

    parser = command(
        "reference",
        "save a labelled reference",
        "valid.csv --model score --features auto --label y -o model.ref",
        "valid.csv --label y -o views.ref",
    )
    _scores(parser)
    parser.add_argument("--label", required=True, metavar="COLUMN", help="the true classes")
    parser.add_argument("-o", "--output", required=True, metavar="PATH")

    parser = command(
        "monitor",
        "estimate window by window, with alerts",
        "logs/ --reference model.ref --time ts --every 1mo --alert 'f1 < 0.7' --html page.html",
        "logs/ --reference model.ref --time ts --every 1mo --labels late.csv --on id --label y",
        "logs/ --segment country --min-accuracy 0.9",
    )
    _scores(parser)
    _windows(parser)
    _reference(parser)
    about = "the change in accuracy that alerts (default: 0.02)"
    parser.add_argument("--tolerance", type=float, help=about)
    parser.add_argument("--last", type=int, metavar="N", help="exit by the latest N windows only")
    parser.add_argument("--csv", metavar="PATH", help="write one row for each window")
    _results(parser)
    _long_run(parser, 20_000)

    example = "history.parquet --label y --time timestamp --every 1mo"
    parser = command("backtest", "show every method's error on labelled history", example)
    _scores(parser)
    _windows(parser)
    _reference(parser, label_required=True)

    parser = command(
        "plan",
        "choose the rows whose labels tell most",
        "logs/ --reference model.ref --rows 200 -o to_label.csv",
        "logs/ --models old,new --rows 100 --show text -o to_label.csv",
    )
    _scores(parser)
    _reference(parser)
    _decisions(parser)
    add: Any = parser.add_argument
    add("--rows", type=int, required=True, metavar="N", help="how many to label")
    add("--metric", default="accuracy", help="or risk, precision, recall, f1, cost")
    add("--positive", metavar="CLASS", help="of a precision, recall or F1 (default: the second)")
    add("--models", type=_names, metavar="A,B", help="to find the best of several models")
    add("--on", metavar="COLUMN", help="the ids to copy (default: columns named like one)")
    add("--show", type=_names, metavar="A,B", help="more columns to copy, for whoever labels")
    add("--seed", type=int, default=0, help="of the draw (default: 0)")
    add("-o", "--output", required=True, metavar="PATH")

    parser = command(
        "compare", "rank several models", "logs/ --models old,new --labels to_label.csv"
    )
    _scores(parser)
    _labels(parser)
    parser.add_argument("--models", type=_names, metavar="A,B", help="their prefixes, or columns")
    parser.add_argument("--label", metavar="COLUMN", help="true classes of a random sample")
    parser.add_argument("--level", type=float, default=0.95, help="(default: 0.95)")
    _long_run(parser, 50_000)

    parser = command("align", "name a mixture's components from labels", "joint.csv --label y")
    add = parser.add_argument
    add("file", metavar="FILE", help="log(weight x density), one column a component")
    add("--label", required=True, metavar="COLUMN", help="rows without one are left out")
    add("--columns", type=_names, metavar="A,B", help="(default: all the others)")
    add("--classes", type=_names, metavar="A,B", help="if some have no label")
    add("--method", choices=["mle", "greedy", "vote"], default="mle")
    add("--encoding", type=_encoding, help="of text without a BOM")

    parser = command("demo", "estimate as data shifts and breaks, beside the hidden truth", "")
    parser.add_argument("--page", default="unrisk-demo.html", help="(default: %(default)s)")
    parser = command("bench", "time the kernels on this machine", "", "--json")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each timing (default: 0.3)")
    return top
