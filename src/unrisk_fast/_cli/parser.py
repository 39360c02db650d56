"""The command line's grammar."""

import codecs
from argparse import (
    Action,
    ArgumentError,
    ArgumentParser,
    ArgumentTypeError,
    BooleanOptionalAction,
    Namespace,
    RawDescriptionHelpFormatter,
)
from typing import Any

from .. import __version__

EXIT_CODES = """exit codes:
  0    done
  2    bad input or usage
  3    the estimate or a window is in the state alert
  4    it is in the state cannot tell, or has too few rows to be checked against a limit
  5    the system failed, as with a full disk
  130  interrupted
  143  terminated"""
FILES = "Parquet, Arrow, CSV, TSV, JSON Lines (gzip too), .xlsx, .npy, .npz; globs, folders, or -"
STYLE: dict[str, Any] = {"formatter_class": RawDescriptionHelpFormatter, "allow_abbrev": False}
# These are the jobs' own defaults, which cannot be imported without making --help wait for NumPy.
SAMPLE_SIZE = 50_000
WINDOW_SAMPLE = 20_000


class Once(Action):
    """Stores a flag's value. A second value would replace the first in silence."""

    def __call__(self, _: Any, flags: Namespace, value: Any, spelling: str | None = None) -> None:
        given = vars(flags).setdefault("_given", set())
        if self.dest in given:
            raise ArgumentError(self, "is given twice; give it once, with any names as A,B")
        given.add(self.dest)
        setattr(flags, self.dest, value)


def build_parser() -> ArgumentParser:
    top = ArgumentParser(
        "unrisk",
        description="Estimate a classifier's accuracy, or a regression's errors, without labels.",
        epilog=f"examples:\n  unrisk demo\n  unrisk estimate logs/\n\n{EXIT_CODES}",
        **STYLE,
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_estimate(commands)
    _add_sketch(commands)
    _add_merge(commands)
    _add_reference(commands)
    _add_monitor(commands)
    _add_backtest(commands)
    _add_plan(commands)
    _add_compare(commands)
    _add_align(commands)
    _add_upgrade(commands)
    _add_demo(commands)
    _add_bench(commands)
    return top


def _command(commands: Any, name: str, summary: str, *examples: str) -> ArgumentParser:
    lines = "".join(f"  unrisk {name} {example}".rstrip() + "\n" for example in examples)
    parser: ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary.capitalize()}.",
        epilog=f"examples:\n{lines}\n{EXIT_CODES}",
        **STYLE,
    )
    parser.register("action", None, Once)
    parser.add_argument("--json", action="store_true", help="print strict JSON")
    return parser


def _add_estimate(commands: Any) -> None:
    parser = _command(
        commands,
        "estimate",
        "estimate from files of scores, or from sketches",
        "logs/ --reference model.ref",
        "scores.npz --json",
        "'logs/*.parquet' --reference valid.csv --label y --min-accuracy 0.9",
        "today.csv --label y --label-sample random",
    )
    _score_flags(parser)
    _reference_flags(parser)
    parser.add_argument("--method", choices=["auto", "power", "lbfgs"], default="auto")
    parser.add_argument("--metrics", action="store_true", help="add precision, recall, F1 and more")
    parser.add_argument(
        "--second-pass",
        action=BooleanOptionalAction,
        help="read the files again, so that the figures can use more rows than the sample "
        "(default: unless they are large text files, or there is a checkpoint)",
    )
    _result_flags(parser)
    _long_run_flags(parser, SAMPLE_SIZE)


def _add_sketch(commands: Any) -> None:
    summary = "sum up a shard in a small file"
    parser = _command(commands, "sketch", summary, "part-7.parquet -o 7.sketch")
    _score_flags(parser)
    _output_flag(parser)
    _long_run_flags(parser, SAMPLE_SIZE)


def _add_merge(commands: Any) -> None:
    parser = _command(commands, "merge", "merge sketches", "shards/*.sketch -o all.sketch")
    parser.add_argument("files", nargs="+", metavar="SKETCH")
    _output_flag(parser)


def _add_reference(commands: Any) -> None:
    parser = _command(
        commands,
        "reference",
        "save a labelled reference",
        "valid.csv --model score --features auto --label y -o model.ref",
        "valid.csv --label y -o views.ref",
    )
    _score_flags(parser)
    parser.add_argument(
        "--label", required=True, metavar="COLUMN", help="the true classes or values"
    )
    parser.add_argument("--time", metavar="COLUMN", help="when each row was predicted")
    _threshold_flag(parser)
    _date_order_flag(parser)
    _output_flag(parser)


def _add_monitor(commands: Any) -> None:
    parser = _command(
        commands,
        "monitor",
        "estimate window by window, with alerts",
        "logs/ --reference model.ref --time ts --every 1mo --alert 'f1 < 0.7' --html page.html",
        "logs/ --reference model.ref --time ts --every 1mo --labels late.csv --on id --label y",
        "logs/ --reference model.ref --time ts --checkpoint job --max-age 2d",
        "logs/ --time ts --model-version version --reference v1=old.ref --reference v2=new.ref",
        "logs/ --segment country --min-accuracy 0.9",
    )
    _score_flags(parser)
    _window_flags(parser)
    _reference_flags(parser, by_version=True)
    parser.add_argument("--max-age", metavar="SPAN", help="cannot tell if the newest row is older")
    parser.add_argument(
        "--tolerance",
        type=float,
        help="without a limit: the fall in accuracy that alerts, or the rise in MAE as a share "
        "(default: 0.02)",
    )
    parser.add_argument("--last", type=int, metavar="N", help="exit by the latest N windows only")
    parser.add_argument("--csv", metavar="PATH", help="write one row for each window")
    _result_flags(parser)
    _long_run_flags(parser, WINDOW_SAMPLE)


def _add_backtest(commands: Any) -> None:
    parser = _command(
        commands,
        "backtest",
        "show every method's error on labelled history",
        "history.parquet --label y --time timestamp --every 1mo",
    )
    _score_flags(parser)
    _window_flags(parser)
    _reference_flags(parser, label_required=True)


def _add_plan(commands: Any) -> None:
    parser = _command(
        commands,
        "plan",
        "choose the rows whose labels tell most",
        "logs/ --reference model.ref --rows 200 -o to_label.csv",
        "logs/ --models old,new --rows 100 --show text -o to_label.csv",
    )
    _score_flags(parser)
    _reference_flags(parser)
    _decision_flags(parser)
    add = parser.add_argument
    add(
        "--rows",
        type=int,
        required=True,
        metavar="N",
        help="how many to label; with --group, groups",
    )
    add(
        "--metric",
        help="accuracy (default), risk, precision, recall, f1, cost; for values: mae (default), "
        "rmse, bias, mape, r2, mean",
    )
    add("--positive", metavar="CLASS", help="of a precision, recall or F1 (default: the second)")
    add("--models", type=_names, metavar="A,B", help="to find the best of several models")
    add("--on", metavar="COLUMN", help="the ids to copy (default: columns named like one)")
    add("--show", type=_names, metavar="A,B", help="more columns to copy, for whoever labels")
    add("--seed", type=int, default=0, help="of the draw (default: 0)")
    _output_flag(parser)


def _add_compare(commands: Any) -> None:
    example = "logs/ --models old,new --labels to_label.csv"
    parser = _command(commands, "compare", "rank several models", example)
    _score_flags(parser)
    _label_file_flags(parser)
    parser.add_argument("--models", type=_names, metavar="A,B", help="their prefixes, or columns")
    parser.add_argument("--label", metavar="COLUMN", help="true outcomes of a random sample")
    parser.add_argument("--level", type=float, default=0.95, help="(default: 0.95)")
    _long_run_flags(parser, SAMPLE_SIZE)


def _add_align(commands: Any) -> None:
    summary = "name a mixture's components from labels"
    add = _command(commands, "align", summary, "joint.csv --label y").add_argument
    add("file", metavar="FILE", help="log(weight x density), one column a component")
    add("--label", required=True, metavar="COLUMN", help="rows without one are left out")
    add("--columns", type=_names, metavar="A,B", help="(default: all the others)")
    add("--classes", type=_names, metavar="A,B", help="if some have no label")
    add("--method", choices=["mle", "greedy", "vote"], default="mle")
    add("--encoding", type=_encoding, help="of text without a BOM")


def _add_upgrade(commands: Any) -> None:
    summary = "convert an old sketch, reference or plan, or a pickle of one"
    parser = _command(commands, "upgrade", summary, "old.pickle -o new.sketch")
    parser.add_argument("file", metavar="OLD")
    _output_flag(parser)


def _add_demo(commands: Any) -> None:
    summary = "estimate as data shifts and breaks, beside the hidden truth"
    parser = _command(commands, "demo", summary, "")
    parser.add_argument("--page", default="unrisk-demo.html", help="(default: %(default)s)")


def _add_bench(commands: Any) -> None:
    parser = _command(commands, "bench", "time the kernels on this machine", "", "--json")
    parser.add_argument("--seconds", type=float, default=0.3, help="for each timing (default: 0.3)")


def _output_flag(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="PATH")


def _score_flags(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=FILES)
    add = parser.add_argument_group("columns (default: <view>_<class>)").add_argument
    add("--views", type=_names, metavar="A,B,C", help="the views' prefixes, or whole columns")
    add("--view", type=_view, action="append", metavar="NAME=COLS", help="its columns, by class")
    add("--classes", type=_names, metavar="A,B", help="in order; --classes=-1,1 if one is negative")
    add("--model", type=_names, metavar="PREFIX", help="one model's scores or values, to be judged")
    add(
        "--features",
        type=_names,
        metavar="A,B",
        help="that model's inputs: columns, or auto for all that could be; "
        "a reference remembers both",
    )
    add(
        "--kind",
        choices=["auto", "logits", "probabilities", "votes", "values"],
        default="auto",
        help="values are a regression's",
    )
    add("--loss", choices=["log", "squared", "additive"], default="log")
    add("--offset", metavar="COLUMN", help="A(x) for the additive loss")
    add("--weight", metavar="COLUMN", help="how many rows each one stands for")
    add("--group", metavar="COLUMN", help="the id of rows that belong together")
    add("--allow-missing", action="store_true", help="accept a view that is absent from a row")
    add("--encoding", type=_encoding, help="of text without a BOM (default: UTF-8)")
    add("--no-quoting", action="store_true", help="read quotation marks as text")
    add("--skip-bad-rows", action="store_true", help="skip rows with a bad cell, and count them")


def _long_run_flags(parser: ArgumentParser, sample_size: int) -> None:
    add = parser.add_argument_group("long runs").add_argument
    add("--checkpoint", metavar="PATH", help="save progress here, and resume from it")
    add("--checkpoint-every", type=float, metavar="SECONDS", help="(default: 30)")
    add(
        "--sample-size",
        type=int,
        default=sample_size,
        metavar="ROWS",
        help="(default: %(default)s)",
    )
    add("--threads", type=int, metavar="N", help="(default: all allowed)")


def _reference_flags(
    parser: ArgumentParser, label_required: bool = False, by_version: bool = False
) -> None:
    add = parser.add_argument
    meaning = "labelled scores from before the shift, or a saved one"
    if by_version:
        meaning += "; with --model-version, repeat it as VERSION=FILE"
        add("--reference", action="append", metavar="FILE", help=meaning)
        add("--model-version", metavar="COLUMN", help="which model scored each row")
    else:
        add("--reference", metavar="FILE", help=meaning)
    add("--label", metavar="COLUMN", required=label_required, help="the true classes or values")


def _window_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("windows")
    add_one_of = group.add_mutually_exclusive_group().add_argument
    add_one_of("--time", metavar="COLUMN", help="by time, in UTC")
    add_one_of("--rows", type=int, metavar="N", help="by row count")
    group.add_argument("--segment", metavar="COLUMN", help="by a column's values; with either too")
    group.add_argument("--every", metavar="SPAN", help="15min, 6h, 1d (default), 1w, 1mo, 1q, 1y")
    _date_order_flag(group)


def _date_order_flag(parser: Any) -> None:
    parser.add_argument(
        "--date-order", choices=["dmy", "mdy", "ymd"], help="for dates like 01/02/2024"
    )


def _label_file_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--labels", metavar="FILE", help="a filled table from unrisk plan, or ids and labels")
    add("--on", metavar="COLUMN", help="the ids that join --labels to the logs")


def _threshold_flag(parser: Any) -> None:
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="the second class is predicted from here up (default: as any logged decisions were)",
    )


def _decision_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("decisions")
    _threshold_flag(group)
    add = group.add_argument
    add("--cost", type=_costs, metavar="0,1,5,0", help="of each prediction, for each true class")


def _result_flags(parser: ArgumentParser) -> None:
    _label_file_flags(parser)
    parser.add_argument(
        "--label-sample",
        choices=["random", "chosen", "ignore"],
        help="how the logs' labelled rows were picked: at random; or otherwise, so that they are "
        "reweighted by their scores, or in an estimate from views only settle which class is which",
    )
    _decision_flags(parser)
    add = parser.add_argument_group("results").add_argument
    add("--level", type=float, default=0.95, help="of the intervals (default: 0.95)")
    add("--alert", action="append", metavar="LIMIT", help="such as 'f1 < 0.7'; repeat it")
    add("--min-accuracy", type=float, metavar="X", help="the same as --alert 'accuracy < X'")
    add("--max-risk", type=float, metavar="X", help="the same as --alert 'risk > X'")
    add("--html", metavar="PATH", help="write a self-contained report with plots")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _view(text: str) -> tuple[str, list[str]]:
    name, equals, columns = text.partition("=")
    if not equals:
        raise ArgumentTypeError("write it as NAME=COLUMN,COLUMN,...")
    return name.strip(), _names(columns)


def _costs(text: str) -> list[float]:
    try:
        return [float(cost) for cost in text.replace(";", ",").split(",")]
    except ValueError:
        raise ArgumentTypeError("write it as 0,1,5,0: a row for each true class") from None


def _encoding(text: str) -> str:
    try:
        "".encode(text)
        return codecs.lookup(text).name
    except LookupError:
        raise ArgumentTypeError(f"there is no encoding {text!r}") from None
