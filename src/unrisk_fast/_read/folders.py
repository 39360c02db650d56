"""Which files a name, a glob or a folder stands for, so that each row is read once and in order.

`pyarrow.dataset` could walk a folder, but only for files of one format, and never NumPy's.
"""

import contextlib
import glob
import gzip
import os
import re
import warnings
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from .._core.errors import InputError
from .._core.names import brief
from .._data import storage
from .cells import Dialect
from .formats import DAMAGE, binary_layout, open_source

SUFFIX = r"\.(?:parquet|pq|arrows?|feather|ipc|np[yz]|[ct]sv|jsonl|ndjson)"
# A folder gives the files with these names, which may also end in .gz.
READ = re.compile(rf"[^_].*{SUFFIX}|part-.*\.json")
# Rotation puts a number or a date after the name.
ROTATED = re.compile(rf"[^_].*{SUFFIX}[-._]\d[-_\d]*")
# Writers and downloads keep a file under such a name until it is whole.
UNFINISHED = re.compile(r".*\.(tmp|temp|partial|inprogress(\..*)?|_COPYING_|crdownload)")
OTHER_COMPRESSIONS = (".zst", ".zstd", ".bz2", ".xz", ".lz4", ".snappy", ".deflate")
OTHER_FORMATS = (".orc", ".avro")
# Writers such as Spark leave these files beside their output. They hold no rows.
MARKER = re.compile(r"_(SUCCESS|(common_)?metadata|(started|committed)_\d+)")
# Spark and Hive keep unfinished and repeated attempts in these folders.
SCRATCH = re.compile(r"_(temporary|(task_)?tmp(\..*)?|spark_metadata)|\.(hive|spark)-staging.*")
# These tables keep the files that were removed from them, and only their logs tell which.
TABLE_LOGS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json*"}
STREAMED_FILE = re.compile(r'"path"\s*:\s*"[^"]*/([^"/]+)"')
COMPARED_BYTES = 1 << 20  # Two files are compared in pieces of this size.


class SearchOptions(NamedTuple):
    """The options of `find_inputs`."""

    stored: bool
    aside: Collection[str]
    rotated: bool


def find_files(patterns: Sequence[str], wanted: SearchOptions) -> list[Path]:
    by_real_path: dict[str, Path] = {}
    for pattern in _as_the_shell_meant(patterns):
        for path in _files_matching(pattern, wanted):
            by_real_path.setdefault(os.path.realpath(path), path)
    paths = list(by_real_path.values())
    if len(paths) > 1 and not wanted.stored:
        _check_in_no_table(path.parent for path in paths)
        paths = _committed(paths)
    return _without_gzipped_twins(paths)


def is_partition(folder: str) -> bool:
    return "=" in folder[1:]


def _as_the_shell_meant(names: Sequence[str]) -> Sequence[str]:
    """A shell expands a glob in the order of text, with or without its punctuation, and takes in
    writers' leftovers. Any other order is the user's own, and stays."""
    if len(names) < 2:
        return names
    letters = [re.sub(r"[\W_]", "", name).lower() for name in names]
    if list(names) == sorted(names) or letters == sorted(letters):
        names = _with_numbers_in_order(names)
    return [name for name in names if not _is_leftover(Path(name))] or names


def _with_numbers_in_order(names: Sequence[str]) -> list[str]:
    """Names that differ only in their numbers exchange places. All others keep theirs."""
    alike: dict[str, list[str]] = {}
    for name in sorted(names, key=_natural_order, reverse=True):
        alike.setdefault(re.sub(r"\d+", "0", name), []).append(name)
    return [alike[re.sub(r"\d+", "0", name)].pop() for name in names]


def _natural_order(path: Path | str) -> list[list[str | int]]:
    """In this order part.9 comes before part.10, and month=9 before month=10."""
    pieces = (re.split(r"(\d+)", part) for part in Path(path).parts)
    return [[int(text) if i % 2 else text for i, text in enumerate(each)] for each in pieces]


def _is_leftover(path: Path) -> bool:
    is_marked = MARKER.fullmatch(path.name) or UNFINISHED.fullmatch(path.name)
    return bool(is_marked) or any(map(SCRATCH.fullmatch, path.parts))


def _files_matching(pattern: str, wanted: SearchOptions) -> list[Path]:
    is_exact = os.path.exists(pattern)
    matches = [Path(pattern)] if is_exact else list(map(Path, glob.glob(pattern, recursive=True)))
    if not matches:
        raise InputError(f"{pattern}: no such file")
    if not is_exact:
        _check_in_no_table(match.parent for match in matches)
        matches = [match for match in matches if not _is_leftover(match)] or matches
    paths = []
    for match in sorted(matches, key=_natural_order):
        if match.is_dir():
            paths += _files_in(match, wanted)
        elif is_exact or os.path.realpath(match) not in wanted.aside:
            paths.append(match)
    if not paths:
        raise InputError(f"{pattern}: holds no file to read")
    return paths


def _files_in(root: Path, wanted: SearchOptions) -> list[Path]:
    files, skipped_folders = _walk(root)
    files = [path for path in files if os.path.realpath(path) not in wanted.aside]
    if wanted.stored:
        return [path for path in files if not path.name.startswith("_") and storage.is_stored(path)]

    taken = []
    others = []
    for path in files:
        name = _unzipped_name(path).name.lower()
        if READ.fullmatch(name) or (wanted.rotated and ROTATED.fullmatch(name)):
            taken.append(path)
        elif not _is_leftover(Path(path.name)):
            others.append(path)
    _check_one_format_each([path for path in taken if not ROTATED.match(path.name)])
    _check_hold_no_rows([path for path in others if not path.name.startswith("_")], taken)
    if left_out := skipped_folders + others:
        names = brief([str(path.relative_to(root)) for path in left_out], 5)
        warnings.warn(f"{root}: left out {names}; name a file to have it read", stacklevel=1)
    return taken


def _walk(root: Path) -> tuple[list[Path], list[Path]]:
    """Returns the files below ``root`` that are not hidden, in order, and the folders that were
    skipped because their names start with an underscore."""
    _check_in_no_table([root])
    files = []
    skipped = []
    for folder, subfolders, names in os.walk(root, onerror=_fail, followlinks=True):
        _check_is_no_table(Path(folder))
        files += [Path(folder, name) for name in names if not name.startswith(".")]
        private = [name for name in subfolders if name.startswith("_") and not is_partition(name)]
        skipped += [Path(folder, name) for name in private if not SCRATCH.fullmatch(name)]
        subfolders[:] = [name for name in subfolders if name[0] != "." and name not in private]
    return sorted(filter(Path.is_file, files), key=_natural_order), skipped


def _check_in_no_table(folders: Iterable[Path]) -> None:
    """A link to a folder of a table gives its removed files too, unlike a link to one file."""
    absolute = {Path(os.path.realpath(folder)) for folder in set(folders)}
    for above in sorted(absolute.union(*(folder.parents for folder in absolute))):
        _check_is_no_table(above)


def _check_is_no_table(folder: Path) -> None:
    for kind, log in TABLE_LOGS.items():
        if glob.glob(log, root_dir=folder):
            raise InputError(
                f"{folder} is a table in the {kind} format, which keeps the files that were "
                "removed from it; export it to Parquet, or link its current files into a folder"
            )


def _committed(paths: list[Path]) -> list[Path]:
    """A Spark stream that was restarted leaves the files of its failed batch beside those that
    replace them. Its log has a line of JSON for each file that counts, under a unique name."""
    committed = set()
    streams = set()
    for above in {above for path in paths for above in Path(os.path.abspath(path)).parents}:
        for log in above.glob("_spark_metadata/[0-9]*"):
            streams.add(above)
            committed.update(STREAMED_FILE.findall(log.read_text(errors="replace")))
    if not streams:
        return paths
    paths = [
        path
        for path in paths
        if path.name in committed or streams.isdisjoint(Path(os.path.abspath(path)).parents)
    ]
    if not paths:
        raise InputError(f"{min(streams)}: its _spark_metadata has committed none of these files")
    return paths


def _check_one_format_each(paths: list[Path]) -> None:
    """A log beside its conversion would count twice."""
    by_stem: dict[Path, Path] = {}
    for path in map(_unzipped_name, paths):
        first = by_stem.setdefault(path.with_suffix(""), path)
        if first != path:
            raise InputError(
                f"{first} and {path.name} may hold the same rows; name the files to read"
            )


def _check_hold_no_rows(others: list[Path], logs: list[Path]) -> None:
    """A file that plainly holds a table may be part of the logs or a copy of them, so it is
    neither read nor left out."""
    columns = next(filter(None, map(_columns_of, logs)), set[str]()) if others else set()
    for path in others:
        suffix = path.suffix.lower()
        if suffix in OTHER_FORMATS:
            raise InputError(
                f"{path} is in a format that unrisk does not read, so its rows would be left out; "
                "convert it to Parquet, or name the files to read"
            )
        # Documents and programs come in zip archives too.
        if suffix in OTHER_COMPRESSIONS or (suffix == ".zip" and READ.fullmatch(path.stem.lower())):
            raise InputError(
                f"{path} is compressed, and not by gzip, so its rows would be left out; unpack it, "
                "or name the files to read"
            )
        # Any zip archive starts as an .npz does, so that start shows nothing.
        is_binary = os.access(path, os.R_OK) and binary_layout(path) not in (None, "npz")
        is_rotated = ROTATED.fullmatch(_unzipped_name(path).name.lower())
        is_alike = columns and len(columns & _columns_of(path)) > len(columns) / 2
        if is_binary or is_rotated or is_alike:
            raise InputError(
                f"{path} holds a table but has no known suffix, so its rows would be left out; "
                "rename it, or name the files to read"
            )


def _columns_of(path: Path) -> set[str]:
    """Returns none for a file that is no table."""
    with contextlib.ExitStack() as stack, contextlib.suppress(ImportError, *DAMAGE):
        return set(open_source(stack.enter_context(path.open("rb")), Dialect(), stack).names)
    return set()


def _unzipped_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _without_gzipped_twins(paths: list[Path]) -> list[Path]:
    """Of a log and its gzipped copy, only the one that has all the rows is read."""
    kept = dict.fromkeys(paths)
    for zipped in paths:
        plain = _unzipped_name(zipped)
        if plain != zipped and plain in kept:
            del kept[_shorter_twin(plain, zipped)]
    return list(kept)


def _shorter_twin(plain: Path, zipped: Path) -> Path:
    with plain.open("rb") as ours, gzip.open(zipped) as theirs, contextlib.suppress(*DAMAGE):
        while True:
            of_plain = ours.read(COMPARED_BYTES)
            of_zipped = theirs.read(COMPARED_BYTES)
            if of_plain != of_zipped or not of_plain:
                break
        if of_plain.startswith(of_zipped):
            return zipped
        if of_zipped.startswith(of_plain):
            return plain
    raise InputError(
        f"{plain} and {zipped.name} differ, but may share rows; rename one, or name the one to read"
    )


def _fail(error: OSError) -> None:
    raise error
