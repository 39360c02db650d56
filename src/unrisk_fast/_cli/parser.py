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
  0    The command finished.
  2    The input or the usage is wrong.
  5    The system failed, as with a full disk.
  130  The run was interrupted by Ctrl-C.
  143  The run was ended by SIGTERM."""
STATE_CODES = """

estimate and monitor also exit with:
  3    ALERT: a limit is crossed, or a window is clearly worse than usual.
  4    CANNOT TELL: a limit may be crossed, the estimate is unreliable, there are
       too few rows, or the logs have stopped."""
FIRST_STEPS = """first steps:
  unrisk demo
  unrisk reference valid.csv --model score --features auto --label y --time day -o model.ref
  unrisk monitor logs/ --reference model.ref --time day --every 1w --html page.html

Run unrisk COMMAND --help for a command's flags."""
FILES = (
    "Files, globs or folders to read, or - for standard input. They may be Parquet, Arrow, CSV, "
    "TSV, JSON Lines, .xlsx, .npy or .npz, and may be gzipped."
)
ENCODING = "The encoding of text files. The default is UTF-8, or what a byte order mark says."
LEVEL = "The confidence level of the intervals. The default is 0.95."
# A usage line that listed every flag would fill the screen, so it names only these. The commands
# that are not here take any number of files.
OPERANDS = {
    "merge": "SKETCH [SKETCH ...]",
    "align": "FILE",
    "upgrade": "OLD",
    "demo": "",
    "bench": "",
}
STYLE: dict[str, Any] = {"formatter_class": RawDescriptionHelpFormatter, "allow_abbrev": False}
# These are the jobs' own defaults, which cannot be imported without making --help wait for NumPy.
SAMPLE_SIZE = 50_000
WINDOW_SAMPLE = 20_000


class Once(Action):
    """Stores a flag's value. A second value would replace the first in silence."""

    def __call__(self, _: Any, flags: Namespace, value: Any, spelling: str | None = None) -> None:
        given = vars(flags).setdefault("_given", set())
        if self.dest in given:
            hint = ", with the names separated by commas" if self.type is _names else ""
            raise ArgumentError(self, f"is given twice; give it once{hint}")
        given.add(self.dest)
        setattr(flags, self.dest, value)


def build_parser() -> ArgumentParser:
    top = ArgumentParser(
        "unrisk",
        description="Estimate a deployed model's performance without labels, and find what broke.",
        epilog=f"{FIRST_STEPS}\n\n{EXIT_CODES}{STATE_CODES}",
        **STYLE,
    )
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_demo(commands)
    _add_reference(commands)
    _add_estimate(commands)
    _add_monitor(commands)
    _add_backtest(commands)
    _add_plan(commands)
    _add_compare(commands)
    _add_sketch(commands)
    _add_merge(commands)
    _add_align(commands)
    _add_upgrade(commands)
    _add_bench(commands)
    return top


def _command(commands: Any, name: str, summary: str, *examples: str) -> ArgumentParser:
    lines = "".join(f"  unrisk {name} {example}".rstrip() + "\n" for example in examples)
    state_codes = STATE_CODES if name in ("estimate", "monitor") else ""
    parser: ArgumentParser = commands.add_parser(
        name,
        help=summary,
        description=summary,
        usage=f"unrisk {name} [options] {OPERANDS.get(name, 'FILE [FILE ...]')}".rstrip(),
        epilog=f"examples:\n{lines}\n{EXIT_CODES}{state_codes}",
        **STYLE,
    )
    parser.register("action", None, Once)
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")
    return parser


def _add_estimate(commands: Any) -> None:
    parser = _command(
        commands,
        "estimate",
        "Estimate a model's metrics on all the rows of some logs or sketches.",
        "logs/ --reference model.ref",
        "logs/ --reference model.ref --alert 'recall < 0.6' --json",
        "today.csv --model score --label y --label-sample random",
        "views.npz --metrics",
    )
    _score_flags(parser)
    _reference_flags(parser)
    _result_flags(parser)
    add = parser.add_argument
    add("--metrics", action="store_true", help="Also show precision, recall, F1 and more.")
    add(
        "--method",
        choices=["auto", "power", "lbfgs"],
        default="auto",
        help="How to estimate the risk from views. The last two are the paper's own methods, "
        "which are less accurate.",
    )
    add(
        "--second-pass",
        action=BooleanOptionalAction,
        help="Read the files again, so that the results use every row and not only a sample. "
        "That is the default, except for large text files or with a checkpoint.",
    )
    _long_run_flags(parser, SAMPLE_SIZE)


def _add_sketch(commands: Any) -> None:
    summary = "Summarise some logs in a small file, which merge and estimate can read."
    parser = _command(commands, "sketch", summary, "part-7.parquet -o 7.sketch")
    _score_flags(parser)
    _output_flag(parser, "the sketch")
    _long_run_flags(parser, SAMPLE_SIZE)


def _add_merge(commands: Any) -> None:
    summary = "Combine several sketches into one."
    parser = _command(commands, "merge", summary, "shards/*.sketch -o all.sketch")
    parser.add_argument("files", nargs="+", metavar="SKETCH", help="The sketches to combine.")
    _output_flag(parser, "the merged sketch")


def _add_reference(commands: Any) -> None:
    parser = _command(
        commands,
        "reference",
        "Save labelled rows that the model was not trained on, to compare logs with.",
        "valid.csv --model score --features auto --label y --time day -o model.ref",
        "valid.csv --label y -o views.ref",
    )
    _score_flags(parser)
    add = parser.add_argument
    add("--label", required=True, metavar="COLUMN", help="The true classes or values. Required.")
    add(
        "--time",
        metavar="COLUMN",
        help="When each row was predicted. Without it, the rows are taken to be in time order.",
    )
    _threshold_flag(parser)
    _date_order_flag(parser)
    _output_flag(parser, "the reference")


def _add_monitor(commands: Any) -> None:
    parser = _command(
        commands,
        "monitor",
        "Estimate a model's metrics in each window of its logs, and raise alerts.",
        "logs/ --reference model.ref --time ts --every 1mo --alert 'f1 < 0.7' --html page.html",
        "logs/ --reference model.ref --time ts --every 1mo --labels late.csv --on id --label y",
        "logs/ --reference model.ref --time ts --checkpoint job --max-age 2d",
        "logs/ --time ts --model-version version --reference v1=old.ref --reference v2=new.ref",
        "logs/ --reference model.ref --segment country --min-accuracy 0.9",
    )
    _score_flags(parser)
    _window_flags(parser)
    _reference_flags(parser, by_version=True)
    add = _result_flags(parser).add_argument
    add(
        "--tolerance",
        type=float,
        metavar="X",
        help="If there is no limit, alert only on a fall of more than this from the reference. "
        "For the MAE it is a rise, as a share of the reference's. The default is 0.02.",
    )
    add(
        "--max-age",
        metavar="SPAN",
        help="Exit with 4 if the newest row is older than this, such as 2d.",
    )
    add("--last", type=int, metavar="N", help="Let only the latest N windows set the exit code.")
    add("--csv", metavar="PATH", help="Write a table with one row for each window.")
    _long_run_flags(parser, WINDOW_SAMPLE)


def _add_backtest(commands: Any) -> None:
    parser = _command(
        commands,
        "backtest",
        "Hide the labels of past logs, and show how far off the estimates are.",
        "history.parquet --reference model.ref --label y --time ts --every 1mo",
    )
    _score_flags(parser)
    _window_flags(parser)
    _reference_flags(parser, label_required=True)


def _add_plan(commands: Any) -> None:
    parser = _command(
        commands,
        "plan",
        "Choose the rows whose labels tell most, and write them to a table.",
        "logs/ --reference model.ref --rows 200 -o to_label.csv",
        "logs/ --models old,new --rows 100 --show text -o to_label.csv",
    )
    _score_flags(parser)
    _reference_flags(parser, labelled="a --reference that is a table")
    _decision_flags(parser)
    add = parser.add_argument
    add(
        "--rows",
        type=int,
        required=True,
        metavar="N",
        help="How many rows to label. With --group, it counts groups. Required.",
    )
    add(
        "--metric",
        help="The metric to measure most precisely. For a classifier it is accuracy (the default), "
        "risk, precision, recall, f1 or cost. For a regression it is mae (the default), rmse, "
        "bias, mape, r2 or mean.",
    )
    add(
        "--positive",
        metavar="CLASS",
        help="The class whose precision, recall or F1 is meant. The default is the second of two.",
    )
    add(
        "--models",
        type=_names,
        metavar="A,B",
        help="Plan to find the best of these models. Name their columns, or their prefixes.",
    )
    add(
        "--on",
        metavar="COLUMN",
        help="The id to copy into the table. By default, columns named like ids are copied.",
    )
    add("--show", type=_names, metavar="A,B", help="More columns to copy, for whoever labels.")
    add("--seed", type=int, default=0, help="The seed of the random draw. The default is 0.")
    _output_flag(parser, "the table, as .csv or .xlsx")


def _add_compare(commands: Any) -> None:
    summary = "Rank several models on the same rows, with a few labels."
    parser = _command(commands, "compare", summary, "logs/ --models old,new --labels to_label.csv")
    _score_flags(parser)
    _label_file_flags(parser)
    add = parser.add_argument
    add("--models", type=_names, metavar="A,B", help="The models' columns, or their prefixes.")
    add("--label", metavar="COLUMN", help="The true outcomes of a random sample of the rows.")
    add("--level", type=float, default=0.95, help=LEVEL)
    _long_run_flags(parser, SAMPLE_SIZE)


def _add_align(commands: Any) -> None:
    summary = "Match a mixture's components to classes, from a few labelled rows."
    add = _command(commands, "align", summary, "joint.csv --label y").add_argument
    add(
        "file",
        metavar="FILE",
        help="A table with a column for each component, which holds log(weight x density).",
    )
    add(
        "--label",
        required=True,
        metavar="COLUMN",
        help="The true classes. Rows without one are left out. Required.",
    )
    add(
        "--columns",
        type=_names,
        metavar="A,B",
        help="The components' columns. The default is all but the label.",
    )
    add("--classes", type=_names, metavar="A,B", help="All the classes, if some have no label.")
    add(
        "--method",
        choices=["mle", "greedy", "vote"],
        default="mle",
        help="The rule for matching. The default, mle, takes the likeliest one-to-one matching.",
    )
    add("--encoding", type=_encoding, help=ENCODING)


def _add_upgrade(commands: Any) -> None:
    summary = "Convert an earlier release's sketch, reference or plan, or a pickle of one."
    parser = _command(commands, "upgrade", summary, "old.pickle -o new.sketch")
    parser.add_argument("file", metavar="OLD", help="The file to convert.")
    _output_flag(parser, "the converted file")


def _add_demo(commands: Any) -> None:
    summary = "Show estimates beside the hidden truth, as some data shifts and breaks."
    parser = _command(commands, "demo", summary, "")
    parser.add_argument(
        "--page",
        default="unrisk-demo.html",
        help="Where to write the monitor's page. The default is %(default)s.",
    )


def _add_bench(commands: Any) -> None:
    parser = _command(commands, "bench", "Time the C++ kernels on this machine.", "", "--json")
    parser.add_argument(
        "--seconds", type=float, default=0.3, help="How long each timing runs. The default is 0.3."
    )


def _output_flag(parser: ArgumentParser, what: str) -> None:
    parser.add_argument(
        "-o", "--output", required=True, metavar="PATH", help=f"Where to write {what}. Required."
    )


def _score_flags(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=FILES)
    _model_flags(parser.add_argument_group("the model's columns").add_argument)
    title = "views (for a model that sums three or more, with columns <view>_<class>)"
    _view_flags(parser.add_argument_group(title).add_argument)
    add = parser.add_argument_group("reading files").add_argument
    add("--encoding", type=_encoding, help=ENCODING)
    add("--no-quoting", action="store_true", help="Read quotation marks as ordinary text.")
    add("--skip-bad-rows", action="store_true", help="Skip rows with a bad cell, and count them.")


def _model_flags(add: Any) -> None:
    add(
        "--model",
        type=_names,
        metavar="PREFIX",
        help="The column of the model's scores or predicted values, or the prefix of its columns "
        "<prefix>_<class>. A saved reference remembers it.",
    )
    add(
        "--features",
        type=_names,
        metavar="A,B",
        help="The model's input columns. With auto, it takes every column that could be an input. "
        "A saved reference remembers them.",
    )
    add(
        "--kind",
        choices=["auto", "logits", "probabilities", "votes", "values"],
        default="auto",
        help="What the scores are. Votes are predicted classes, and values are a regression's "
        "predictions. By default it is recognised.",
    )
    add(
        "--classes",
        type=_names,
        metavar="A,B",
        help="The classes, in the order of the scores. Write --classes=-1,1 if one is negative.",
    )
    add(
        "--loss",
        choices=["log", "squared", "additive"],
        default="log",
        help="The loss whose mean is reported as the risk. The default is log.",
    )
    add(
        "--offset",
        metavar="COLUMN",
        help="For the additive loss, the number from which the true class's score is subtracted.",
    )
    add("--weight", metavar="COLUMN", help="How many rows each row stands for, in a sampled log.")
    add(
        "--group",
        metavar="COLUMN",
        help="The id of rows that belong together, such as one customer's. The intervals then "
        "allow for rows that are wrong together.",
    )


def _view_flags(add: Any) -> None:
    add(
        "--views",
        type=_names,
        metavar="A,B,C",
        help="The views' prefixes, or their whole columns, if the names do not show them.",
    )
    add(
        "--view",
        type=_view,
        action="append",
        metavar="NAME=COLS",
        help="One view's columns, in the order of --classes. Repeat it for each view.",
    )
    add("--allow-missing", action="store_true", help="Accept rows from which a view is absent.")


def _long_run_flags(parser: ArgumentParser, sample_size: int) -> None:
    add = parser.add_argument_group("long runs and scheduled jobs").add_argument
    add(
        "--checkpoint",
        metavar="PATH",
        help="Save progress here. A later run resumes from it, and reads only what is new.",
    )
    add(
        "--checkpoint-every",
        type=float,
        metavar="SECONDS",
        help="How often to save progress. The default is 30.",
    )
    add(
        "--sample-size",
        type=int,
        default=sample_size,
        metavar="ROWS",
        help="How many rows each estimate is fitted on. The default is %(default)s.",
    )
    add("--threads", type=int, metavar="N", help="How many threads to use. The default is all.")


def _reference_flags(
    parser: ArgumentParser,
    label_required: bool = False,
    by_version: bool = False,
    labelled: str = "the logs or in another table of labelled rows",
) -> None:
    add = parser.add_argument
    meaning = "A file from unrisk reference, or a table of labelled rows from a healthy period."
    if by_version:
        meaning += " With --model-version, repeat it as VERSION=FILE."
        add("--reference", action="append", metavar="FILE", help=meaning)
        add("--model-version", metavar="COLUMN", help="Which version of the model scored each row.")
    else:
        add("--reference", metavar="FILE", help=meaning)
    meaning = f"The column of true classes or values, in {labelled}."
    meaning += " Required." * label_required
    add("--label", metavar="COLUMN", required=label_required, help=meaning)


def _window_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("windows")
    add_one_of = group.add_mutually_exclusive_group().add_argument
    add_one_of("--time", metavar="COLUMN", help="Cut the logs by this column's times, in UTC.")
    add_one_of("--rows", type=int, metavar="N", help="Cut the logs into windows of N rows.")
    group.add_argument(
        "--every",
        metavar="SPAN",
        help="The length of a window by time, such as 15min, 6h, 1w, 1mo, 1q or 1y. The default "
        "is 1d.",
    )
    group.add_argument(
        "--segment",
        metavar="COLUMN",
        help="Judge each of this column's values separately. It can go with --time or --rows.",
    )
    _date_order_flag(group)


def _date_order_flag(parser: Any) -> None:
    parser.add_argument(
        "--date-order",
        choices=["dmy", "mdy", "ymd"],
        help="The order of day, month and year in dates such as 01/02/2024.",
    )


def _label_file_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--labels",
        metavar="FILE",
        help="Labels for some rows: a filled table from unrisk plan, or a table of ids and labels.",
    )
    add("--on", metavar="COLUMN", help="The id that joins --labels to the logs.")


def _threshold_flag(parser: Any) -> None:
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="The probability from which the model predicts the second of two classes. By default "
        "it is taken from any logged decisions, and is otherwise 0.5.",
    )


def _decision_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("decisions")
    _threshold_flag(group)
    group.add_argument(
        "--cost",
        type=_costs,
        metavar="0,1,5,0",
        help="The cost of each prediction, for each true class in turn. In this example a false "
        "alarm costs 1, and a missed case costs 5.",
    )


def _result_flags(parser: ArgumentParser) -> Any:
    """Returns the group, so that a command can add flags of its own."""
    _label_file_flags(parser)
    parser.add_argument(
        "--label-sample",
        choices=["random", "chosen", "ignore"],
        help="How the logs' labelled rows were picked. Chosen labels are reweighted by their "
        "scores; in an estimate from views they only settle which class is which. With ignore, "
        "the labels are not used.",
    )
    _decision_flags(parser)
    group = parser.add_argument_group("alerts and results")
    add = group.add_argument
    add(
        "--alert",
        action="append",
        metavar="LIMIT",
        help="Exit with 3 if this limit is crossed, such as 'f1 < 0.7' or 'mae > 12'. It may be "
        "repeated.",
    )
    add("--min-accuracy", type=float, metavar="X", help="The same as --alert 'accuracy < X'.")
    add("--max-risk", type=float, metavar="X", help="The same as --alert 'risk > X'.")
    add("--level", type=float, default=0.95, help=LEVEL)
    add("--html", metavar="PATH", help="Write the result as one page with charts.")
    return group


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
