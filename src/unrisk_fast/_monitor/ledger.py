"""Which logs have been counted, and which windows have their rows.

Every event in a folder of logs comes down to one of four. A log is still there, under any name. It
has grown. It is new. Or it has gone, and then its rows stay counted unless new logs replace them.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from .._check.batches import Batch
from .._core.arrays import Array
from .._core.errors import InputError
from .._core.names import brief
from .._read.inputs import Input
from .contents import Content, contents_of, name_of, stamp_of, stem_of
from .shares import NO_ROWS, Share, as_count, shares_of
from .split import Key, Split

# New logs replace the rows of one that has gone if they have this share of their number. A few late
# rows do not. Where the log went just as they came, a backfill is far likelier, and fewer suffice.
REPLACING = 0.5
REPLACING_AT_ONCE = 0.1
# If a log is written again without a window that had under this share of its rows, then their
# times were corrected. A larger window was trimmed off as old.
CORRECTED = 0.01


@dataclass(eq=False)
class Log:
    name: str
    stamp: list[int]
    """It is empty once a run has found the log gone."""
    content: Content | None = None
    rows_read: int = 0
    """This counts the skipped rows too."""
    n_rows: int = 0
    done: bool = False
    is_new: bool = False
    """Whether it has yet to be compared with the logs that have gone."""
    has_versions: bool = False
    """Whether its rows were counted under their model's versions."""
    is_readable: bool = True
    """False if it is of an earlier model, whose columns or classes are not the present one's."""
    shares: dict[Key, Share] = field(default_factory=dict)
    runs: list[tuple[int, int]] = field(default_factory=list)
    """For windows by rows: the start and the length of each run of its rows among all the rows."""
    file: Input | None = None
    """Where it is now, unless it has gone."""

    def places(self, n_before: int, n_rows: int) -> Array | None:
        """Returns the places among all the rows of those that follow its first ``n_before``."""
        if not self.runs:
            return None
        starts, lengths = np.array(self.runs).T
        ends = lengths.cumsum()
        own = n_before + np.arange(n_rows)
        return np.asarray(own + (starts + lengths - ends)[np.searchsorted(ends, own, "right")])

    def trim(self) -> None:
        """Gives up the places that its rows have not filled."""
        while (n_spare := _length(self.runs) - self.n_rows) > 0:
            start, length = self.runs.pop()
            self.runs += [(start, length - n_spare)] if length > n_spare else []

    def counted(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Takes its batches once more, and yields the rows that were counted, with their places.
        It may have grown since."""
        n_before = 0
        for batch in batches:
            batch = batch.head(self.n_rows - n_before)
            if n_rows := len(batch.scores):
                yield batch.at_places(self.places(n_before, n_rows))
            n_before += n_rows
            if n_before == self.n_rows:
                return
        if n_before < self.n_rows:
            raise InputError(f"{self.file} lost rows while it was read; run the command again")

    def to_stored(self) -> dict[str, Any]:
        shares = [[key, *share] for key, share in self.shares.items()]
        stored = vars(self) | {"shares": shares}
        return {name: value for name, value in stored.items() if name != "file"}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Log":
        log = cls(str(stored["name"]), stored["stamp"], done=bool(stored["done"]))
        if content := stored.get("content"):
            log.content = Content(as_count(content[0]), str(content[1]), bool(content[2]))
        log.rows_read = as_count(stored["rows_read"])
        log.n_rows = as_count(stored.get("n_rows", log.rows_read))
        log.is_new = bool(stored.get("is_new"))
        log.has_versions = bool(stored.get("has_versions"))
        log.is_readable = bool(stored.get("is_readable", True))
        for key, *share in stored.get("shares", ()):
            log.shares[Key.from_stored(key)] = Share.from_stored(*share)
        log.runs = [(as_count(start), as_count(length)) for start, length in stored.get("runs", ())]
        if log.runs and _length(log.runs) < log.n_rows:
            raise ValueError("a log has more rows than places")
        return log


class Ledger:
    def __init__(self, split: Split, logs: Iterable[Log] = (), touched: Iterable[Key] = ()) -> None:
        self.split = split
        self.logs = list(logs)
        self.present: list[Log] = []
        """The logs that are there now, in the order of their files."""
        self.touched = set(touched)
        """The windows that have gained or lost rows since they were last judged."""

    @property
    def gone(self) -> list[Log]:
        return [log for log in self.logs if log.file is None]

    @property
    def readable(self) -> list[Log]:
        """The logs whose rows can be read again."""
        return [log for log in self.present if log.is_readable]

    @property
    def n_skipped(self) -> int:
        return sum(log.rows_read - log.n_rows for log in self.logs)

    def totals(self, logs: Iterable[Log] | None = None) -> dict[Key, Share]:
        """Returns each window's rows in those logs, or in all."""
        totals: dict[Key, Share] = {}
        for log in self.logs if logs is None else logs:
            for key, share in log.shares.items():
                totals[key] = totals.get(key, NO_ROWS).plus(share)
        return totals

    def counts(self, logs: Iterable[Log] | None = None) -> Counter[Key]:
        return Counter({key: share.n_rows for key, share in self.totals(logs).items()})

    def logs_of(self, keys: Collection[Key]) -> list[Log]:
        return [log for log in self.readable if not log.shares.keys().isdisjoint(keys)]

    def find(self, files: list[Input], has_versions: bool) -> None:
        """Finds each log among the files: by its name and stamp, or else by its content."""
        by_name = {(log.name, str(log.stamp)): log for log in self.logs}
        stamps = {file: stamp_of(file) for file in files}
        logs = {}
        for file in files:
            if log := by_name.get((name_of(file), str(stamps[file]))):
                log.file = file
                log.content = log.content or contents_of(file)[0]
                logs[file] = log

        by_content = defaultdict(list)
        for log in self.gone:
            by_content[log.content].append(log)
        lengths = {content.n_bytes for content in by_content if content and content.ends_a_line}
        for file in files:
            if file in logs:
                continue
            contents = contents_of(file, lengths)
            if alike := next((by_content[each] for each in contents if by_content[each]), None):
                log = alike.pop()
            else:
                log = Log("", [], is_new=True, has_versions=has_versions)
                self.logs.append(log)
            log.done = log.done and log.content == contents[0]
            log.name = name_of(file)
            log.stamp = stamps[file]
            log.content = contents[0]
            log.file = file
            logs[file] = log
        self.present = [logs[file] for file in files]
        self.hand_on_places()

    def hand_on_places(self) -> None:
        """A log that was written again takes its old places, so that no other window changes."""
        unread = {
            stem_of(log.name): log for log in self.present if log.is_new and not log.rows_read
        }
        for old in self.gone:
            if old.runs and (namesake := unread.get(stem_of(old.name))):
                namesake.runs = old.runs.copy()

    def placed(self, log: Log, batch: Batch) -> Batch:
        """Gives places to a log's next rows. They follow every row that was counted before them,
        wherever its name sorts."""
        if not self.split.rows:
            return batch
        n_lacking = log.n_rows + len(batch.scores) - _length(log.runs)
        if n_lacking > 0:
            end = max((sum(each.runs[-1]) for each in self.logs if each.runs), default=0)
            start = log.runs.pop()[0] if log.runs and sum(log.runs[-1]) == end else end
            log.runs.append((start, end - start + n_lacking))
        return batch.at_places(log.places(log.n_rows, len(batch.scores)))

    def count(self, log: Log, batch: Batch) -> None:
        for key, share in shares_of(batch, self.split):
            log.shares[key] = log.shares.get(key, NO_ROWS).plus(share)
            self.touched.add(key)
        log.n_rows += len(batch.scores)
        log.rows_read = batch.rows_read

    def survey(self, log: Log, batches: Iterable[Batch]) -> None:
        """Counts a log again as far as it had been read. One that cannot be read has no shares."""
        again = Log(log.name, log.stamp, runs=log.runs)
        with contextlib.suppress(InputError):
            for batch in batches:
                if batch.rows_read <= log.rows_read:
                    self.count(again, self.placed(again, batch))
            log.n_rows = again.n_rows
            log.shares = again.shares
            log.trim()

    def out_of_order(self, counted: dict[Log, dict[Key, Share]]) -> set[Key]:
        """Returns the windows in which some file's new rows belong before another file's older
        ones. ``counted`` has the shares that each log had before."""
        grown: set[Key] = set()
        misplaced: set[Key] = set()
        for log in self.present:
            before = counted[log]
            misplaced |= grown.intersection(before)
            grown.update(key for key, share in log.shares.items() if share != before.get(key))
        return misplaced

    def finish(self, log: Log) -> None:
        assert log.file
        log.done = True
        if log.content and stamp_of(log.file) != log.stamp:
            # It was written to while it was read, so its last row may have been cut short.
            log.content = log.content._replace(ends_a_line=False)
        log.trim()

    def check_none_repeats(self) -> None:
        """Refuses a log whose rows in some window are just those of another, or of all the others.
        It is a copy or a compaction, and only the user knows which files are to stay."""
        holders: dict[Key, list[Log]] = defaultdict(list)
        for log in self.present:
            for key in self.touched.intersection(log.shares):
                holders[key].append(log)
        for key, logs in holders.items():
            largest = max(reversed(logs), key=lambda log: log.shares[key].n_rows)
            others = [log for log in logs if log is not largest]
            rest = reduce(Share.plus, (log.shares[key] for log in others), NO_ROWS)
            if rest.is_same_as(largest.shares[key]):
                raise _repeated(largest, others)
            by_share: dict[Share, Log] = {}
            for log in logs:
                first = by_share.setdefault(log.shares[key], log)
                if first is not log and first.shares[key].is_same_as(log.shares[key]):
                    raise _repeated(log, [first])

    def settle(self) -> set[Key]:
        """Stops counting the rows that the new logs replace, and returns their windows."""
        new_logs = [log for log in self.present if log.is_new]
        by_stem = {stem_of(log.name): log for log in new_logs}
        arrived = _without_versions(self.totals(new_logs))
        lost: set[Key] = set()
        for old in self.gone:
            replaced = self._replaced(old, by_stem.get(stem_of(old.name)), arrived)
            for key in replaced:
                del old.shares[key]
            lost.update(replaced)
            old.stamp = []
        for log in new_logs:
            log.is_new = False
        self.logs = [log for log in self.logs if log.file or log.shares]
        self.touched |= lost
        return lost

    def _replaced(self, old: Log, namesake: Log | None, arrived: dict[Key, Share]) -> list[Key]:
        """Returns the windows in which new rows stand for the old log's. ``namesake`` is any new
        log that has its name, in whatever format."""
        rewritten = _without_versions(namesake.shares) if namesake else {}
        whole = reduce(Share.plus, rewritten.values(), NO_ROWS)
        # A name that rotation uses again brings only later rows.
        is_rewritten = rewritten and not all(
            each.ends_before(whole) for each in old.shares.values()
        )
        enough = REPLACING_AT_ONCE if old.stamp else REPLACING

        def is_replaced(key: Key, share: Share) -> bool:
            new = arrived.get(key, NO_ROWS)
            if new.n_rows >= enough * share.n_rows and share.is_spanned_by(new):
                return True
            if old.content is None:  # An upgraded checkpoint knows only the windows of old logs.
                return key in rewritten
            was_trimmed = share.ends_before(whole) and share.n_rows >= CORRECTED * old.n_rows
            return bool(is_rewritten) and not was_trimmed

        shares = old.shares.items()
        return [key for key, share in shares if is_replaced(key._replace(version=None), share)]


def _repeated(copy: Log, originals: list[Log]) -> InputError:
    names = brief([str(log.file) for log in originals], 3)
    return InputError(
        f"{copy.file} repeats the rows of {names}, which would count twice; remove it or them"
    )


def _without_versions(shares: dict[Key, Share]) -> dict[Key, Share]:
    """A backfill may have been scored by another version."""
    merged: dict[Key, Share] = {}
    for key, share in shares.items():
        key = key._replace(version=None)
        merged[key] = merged.get(key, NO_ROWS).plus(share)
    return merged


def _length(runs: list[tuple[int, int]]) -> int:
    return sum(length for _, length in runs)
