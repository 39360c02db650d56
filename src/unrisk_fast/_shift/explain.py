"""The simplest account of how some rows differ from the reference and from earlier windows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from .._core.arrays import Array
from .._data.rows import Rows
from .baseline import Baseline
from .bins import without
from .compare import Misfit
from .detached import CHECKED_ROWS, Attachment
from .history import History
from .imputed import Imputer
from .normal import Normal
from .profile import Profile, in_time_order
from .relations import Relations
from .signatures import MOVING, ORDERED, STILL, UNKNOWN, Margins, Signature, Signatures
from .surrogate import TREE_COLUMNS
from .swaps import swaps
from .weightings import Weighting, is_clear_mix, mix_ratios, remixed, remixed_by_columns, selections

Kind: TypeAlias = Literal["none", "class mix", "selection", "broken columns", "other"]

SLIGHT_DRIFT = 0.005  # Under this mean distance, the reference's calibration is kept.
# The size of a drift is the columns' mean distance. It is at least these shares of the outputs'
# distance and of the worst column's, because many unchanged columns would otherwise hide it.
OUTPUTS_WEIGHT = 0.25
WORST_WEIGHT = 0.125
# A small move of one column looks like a large rise of a rare class. A mix is in doubt if it
# leaves under the first share of the reference's effective rows. It gives way to a selection if it
# leaves under the second share of what the selection leaves.
THIN_MIX = 0.3
GENTLER = 0.6
KNOWN_AFTER = 3  # So many earlier windows show how the world varies.
# Until then, a drift may throw some of many columns anywhere. A column is blamed only if its change
# is so many times the upper quartile of the others', unless it has gaps or foreign values.
STANDS_OUT = 4
WIDE = 16  # Among more columns than this, it must stand out from their sum over this number too.
NEW_VALUES = 0.01
FEWEST_ROWS = 50  # The profile of fewer rows would make nearly anything seem normal later.


@dataclass(frozen=True)
class Explanation:
    """Columns are positions in the baseline's table. Those past it stand for the outputs."""

    kind: Kind
    weighting: Weighting
    plain: Misfit
    """The comparison without any weights."""
    left_out: tuple[int, ...]
    """The columns that have changed, but that the model does not use."""
    broken: dict[int, Signature] = field(default_factory=dict)
    sources: dict[int, int] = field(default_factory=dict)
    """For each swapped column: the one that now holds its values."""
    defaults: dict[int, float] = field(default_factory=dict)
    """For each column in which a gap or one value has taken over some rows: that cell."""
    relations: Relations | None = None
    """Those on which the broken columns were judged."""
    drift: float = 0.0
    """The mean distance of the columns that is left unexplained."""
    disorder: float = 0.0
    """The same for pairs of columns that are each unchanged, as after a very wide bad join."""
    detached: float = 0.0
    """If the outputs have come apart from the inputs: the share of rows in which that is plain."""
    is_another_model: bool = False
    """Whether they have done so in nearly all the rows."""
    rival: "Explanation | None" = None
    """For a selection: the explanation that its columns are broken, if that fits as well."""
    runner_up: Weighting | None = None
    """Other weights that the rows cannot rule out."""
    unread: tuple[int, ...] = ()
    """The columns that show a signature, but are not blamed. They can say nothing of the others."""


class Search:
    """One set of rows beside the reference, and the explanations that are tried for them."""

    def __init__(self, baseline: Baseline, history: History, rows: Rows, n_rows: int) -> None:
        """The ``rows`` may be a sample of ``n_rows``."""
        self.baseline = baseline
        self.history = history
        self.rows = rows
        self.n_rows = n_rows
        self.table = baseline.table_of(rows)
        self.outputs = baseline.scoring.outputs(rows)
        self.now = baseline.binned_of(rows, self.table, self.outputs)
        self.plain = Misfit(baseline.binned, self.now)
        self.n_blocks = baseline.blocks.count_for(rows, n_rows)

        n_features = self.table.shape[1]
        changed = np.flatnonzero(self.plain.columns[:n_features]).tolist()
        logged = baseline.logged_outputs if n_features else []
        left_out = tuple(j for j in changed if j not in logged and not baseline.uses(j))
        self.compared = without(np.ones(len(self.plain.columns), bool), [*left_out, *logged])
        """Marks the features and outputs that count."""
        self.inputs = without(self.compared, range(n_features, len(self.compared)))
        self.unweighted = Weighting("none", np.ones(len(baseline.rows)), self.plain)
        self.unchanged = Explanation("none", self.unweighted, self.plain, left_out)

    def simplest(self) -> Explanation:
        """Tries in turn that nothing changed, a new mix, a selection, and broken columns. Whatever
        is left is drift. Unless a column that the model leans on is broken, the outputs must also
        follow from the inputs."""
        explanation = self._calm() or self._broken() or self._unexplained()
        if any(map(self.baseline.leans_on, explanation.broken)):
            return explanation
        return self._detached(explanation) or explanation

    def usual_table(self, explanation: Explanation) -> Array:
        """Returns the features that a column's values are best compared with: for a fault beside
        drift, the latest healthy window's."""
        if explanation.broken and explanation.drift and self.history.recent is not None:
            return self.history.recent
        return self.baseline.table[self.baseline.typical]

    def history_after(self, explanation: Explanation, is_harmless: bool = False) -> History:
        """A fault stays out of the history, unless labels have shown that it ``is_harmless``."""
        if not self.table.shape[1] or len(self.rows) < FEWEST_ROWS:
            return self.history.after(None, None, np.nan)
        broken = () if is_harmless else explanation.broken
        normal = Normal.of([self._profile]).without(broken)
        if broken or (explanation.detached and not is_harmless):
            return self.history.after(normal, None, np.nan)
        table = self.table[self.rows.typical(len(self.rows))]
        return self.history.after(normal, table, self.attachment.share_far(self._distances))

    @cached_property
    def _mix(self) -> Weighting | None:
        if self._ratios is None:
            return None
        return remixed(self.baseline, self.now, self._ratios)

    @cached_property
    def _ratios(self) -> Array | None:
        baseline = self.baseline
        if baseline.scoring.classes is None:
            return None
        chances = baseline.calibrator(self.outputs, self.table)
        return mix_ratios(chances, self.now.weights, baseline.shares)

    @cached_property
    def _selections(self) -> list[Weighting]:
        """A column that the model does not use may select the rows, unless its values are new."""
        unseen = (self.now.shares * (self.plain.old.shares == 0)).sum(1)
        eligible = self.inputs.copy()
        for j in self.unchanged.left_out:
            eligible[j] = unseen[j] < NEW_VALUES
        return list(selections(self.baseline, self.table, self.plain, eligible))

    def _calm(self) -> Explanation | None:
        """Returns weights on the reference that leave nothing unexplained, if there are any."""
        plain = self.plain
        as_is = self.unchanged if plain.fits(self.compared) else None
        ratios = self._ratios
        if as_is and (ratios is None or not is_clear_mix(self.baseline, ratios, self.now)):
            return as_is
        fitting = (
            selection
            for selection in self._selections
            if selection.misfit.fits(self.compared) and selection.explains(plain, self.inputs)
        )
        mix = self._mix
        if not (mix and mix.misfit.fits(self.compared) and mix.explains(plain, self.compared)):
            if selection := next(fitting, None):
                return self._selection(selection, runner_up=None)
            # If the inputs are as they were, the outputs are tested row by row.
            return self.unchanged if self.inputs.any() and plain.fits(self.inputs) else as_is

        is_thin = mix.overlap(plain) < THIN_MIX
        slices = (x for x in fitting if is_thin or (len(x.by) == 1 and self.inputs[x.by[0]]))
        selection = next(slices, None)
        if selection and mix.overlap(plain) <= GENTLER * selection.overlap(plain):
            return self._selection(selection, runner_up=mix)
        runner_up = selection or (self.unweighted if is_thin else None)
        return replace(self.unchanged, kind="class mix", weighting=mix, runner_up=runner_up)

    def _selection(self, selection: Weighting, runner_up: Weighting | None) -> Explanation:
        rival = self._beside_still_columns([self.unweighted])
        if rival and not set(rival.broken) <= set(selection.by):
            rival = None
        left_out = tuple(j for j in self.unchanged.left_out if j not in selection.by)
        explanation = replace(self.unchanged, kind="selection", weighting=selection, rival=rival)
        return replace(explanation, runner_up=runner_up, left_out=left_out)

    @cached_property
    def _profile(self) -> Profile:
        rows = self.rows
        is_consecutive = len(rows) == self.n_rows and not rows.lazy_weights
        positions = in_time_order(rows) if is_consecutive else rows.typical(len(rows))
        return Profile.of(self.table[positions], self.baseline.blocks.vocabulary, is_consecutive)

    @cached_property
    def _normal(self) -> Normal:
        normal = self.baseline.blocks.normal(self.n_blocks)
        return normal.then(self.history.normal) if self.history.normal else normal

    @cached_property
    def knows_variation(self) -> bool:
        """Whether the reference or the earlier windows show how much these windows vary."""
        history = self.history
        if history.normal and history.normal.n_blocks >= KNOWN_AFTER:
            return True
        return not history.is_segment and self.baseline.blocks.are_in_time_order

    @cached_property
    def _is_ordered(self) -> bool:
        """Whether some input changes slowly from row to row."""
        inputs = self.inputs[: self.table.shape[1]]
        return bool(inputs.any() and (self._profile.order[inputs] > ORDERED).any())

    @property
    def is_a_log(self) -> bool:
        """Whether these rows or the reference's are plainly in time order, so that a drift is most
        likely the world's own."""
        return self._is_ordered or self.baseline.blocks.are_in_time_order

    def _faults(self, margins: Margins) -> Explanation | None:
        """Blames the columns that show a signature, and that the model uses."""
        n_features = self.table.shape[1]
        among = without(np.ones(n_features, bool), self.baseline.logged_outputs)
        signatures = Signatures(self._profile, self._normal, margins)
        broken = signatures.of(among)
        sources, broken = self._swapped(broken, among, margins)
        suspects = list(broken)
        broken = {j: signature for j, signature in broken.items() if self.baseline.uses(j)}
        if margins is UNKNOWN:
            broken = self._standing_out(broken)
        broken |= dict.fromkeys(sources, "swap")
        if not broken:
            return None
        fault = replace(self.unchanged, kind="broken columns", broken=broken, sources=sources)
        fault = replace(fault, defaults=signatures.defaults(broken))
        left_out = tuple(j for j in fault.left_out if j not in broken)
        unread = tuple(j for j in suspects if j not in broken)
        return replace(fault, relations=signatures.relations, left_out=left_out, unread=unread)

    def _swapped(
        self, broken: dict[int, Signature], among: Array, margins: Margins
    ) -> tuple[dict[int, int], dict[int, Signature]]:
        """Returns any columns that fit once they are exchanged, and the signatures that are left.
        Among still columns, any that has changed at all is a suspect."""
        changed = np.flatnonzero(self.plain.columns[: len(among)] * among).tolist()
        suspects = sorted({*broken, *changed}) if margins is STILL else list(broken)
        sources = swaps(self._profile, self._normal, suspects, among)
        if not any(map(self.baseline.uses, sources)):
            return {}, broken
        order = [sources.get(j, j) for j in range(len(among))]
        if margins is STILL:
            now = self.baseline.binned_of(self.rows, self.table[:, order], self.outputs)
            if Misfit(self.plain.old, now).columns[list(sources)].any():
                return {}, broken
        undone = replace(self._profile, columns=self._profile.columns[order])
        left = Signatures(undone, self._normal, margins).of(among)
        return ({}, broken) if left.keys() & sources.keys() else (sources, left)

    def _standing_out(self, broken: dict[int, Signature]) -> dict[int, Signature]:
        rest = without(self.inputs, broken)
        sizes = np.maximum(self.plain.rough_columns, (self.plain.pairs * rest).max(1))
        usual = np.quantile(sizes[rest], 0.75) if rest.any() else 0
        usual = max(usual, sizes[rest].sum() / WIDE)
        return {
            j: signature
            for j, signature in broken.items()
            if signature in ("gaps", "foreign") or sizes[j] > STANDS_OUT * usual
        }

    def _beside_still_columns(self, weightings: list[Weighting]) -> Explanation | None:
        """Returns the faults that narrow margins show, if all the other columns are as they were
        under one of those weightings. Rows that depend on their neighbours need wide margins."""
        fault = None if self._is_ordered else self._still_faults
        if not fault:
            return None
        faults = []
        for weighting in weightings:
            misfit = weighting.misfit
            others = without(self.inputs, fault.broken)
            # The weights, or chance, may account for what looked like a signature.
            broken = {
                j: signature
                for j, signature in fault.broken.items()
                if signature == "swap" or misfit.columns[j] or misfit.pairs[j, others].any()
            }
            rest = without(self.inputs, broken)
            if broken and 2 * rest.sum() >= self.inputs.sum() and self._explains(weighting, rest):
                faults.append(replace(fault, broken=broken, weighting=weighting))
        return min(faults, key=lambda fault: len(fault.broken), default=None)

    @cached_property
    def _still_faults(self) -> Explanation | None:
        return self._faults(STILL)

    def _explains(self, weighting: Weighting, rest: Array) -> bool:
        if weighting is self.unweighted:
            return self.plain.fits(rest)
        rests_on_intact = all(rest[j] or j in self.unchanged.left_out for j in weighting.by)
        fits = rests_on_intact and weighting.misfit.fits(rest)
        return bool(fits and weighting.explains(self.plain, rest))

    def _broken(self) -> Explanation | None:
        """A broken column spoils the outputs, so only weights that rest on inputs are tried."""
        if not self.table.shape[1]:
            return None
        weightings = [self.unweighted, *self._selections]
        if self._mix:
            weightings[1:1] = remixed_by_columns(self.baseline, self.plain, self.inputs)
        if fault := self._beside_still_columns(weightings):
            return fault
        fault = self._faults(MOVING if self.knows_variation else UNKNOWN)
        if not fault:
            return None
        rest = without(self.inputs, fault.broken)
        for weighting in weightings:
            if self._explains(weighting, rest):
                return replace(fault, weighting=weighting)
        return replace(fault, drift=float(self.plain.rough_columns[rest].mean()) + 1e-9)

    @cached_property
    def imputer(self) -> Imputer | None:
        usual = Imputer.of(self.baseline)
        return usual and usual.moved_to(self.table)

    def imputes(self, explanation: Explanation) -> bool:
        """Returns whether the fault is only one of gaps that the imputer fills."""
        if not (explanation.broken and self.imputer):
            return False
        screen = self.imputer.screen
        filled = screen.columns[screen.judges_gaps]
        return all(kind == "gaps" and j in filled for j, kind in explanation.broken.items())

    @cached_property
    def attachment(self) -> Attachment:
        return self.baseline.rows.derived(Attachment, lambda: Attachment(self.baseline))

    @cached_property
    def _checked(self) -> tuple[Array, Array]:
        typical = self.rows.typical(CHECKED_ROWS)
        return self.attachment.within_range(self.table[typical], self.outputs[typical])

    @cached_property
    def _distances(self) -> Array:
        return self.attachment.distances(*self._checked)

    def _detached(self, explanation: Explanation) -> Explanation | None:
        if not self.table.shape[1]:
            return None
        attachment = self.attachment
        earlier = self.history.detached
        is_still = explanation.kind == "none" or self.plain.fits(self.inputs)
        # The surrogate of a wide table fails in a drift, and only earlier windows show how far.
        can_tell = is_still or len(earlier) or self.table.shape[1] <= TREE_COLUMNS
        if not (can_tell and attachment.is_lost(self._distances, earlier, is_still)):
            return None
        if not (
            is_still or attachment.is_lost(attachment.refitted(*self._checked), earlier, False)
        ):
            return None
        rest = self.plain.rough_columns[self.inputs]
        return replace(
            self.unchanged,
            kind="other",
            drift=float(rest.mean()) if explanation.drift and len(rest) else 0,
            detached=self.attachment.share_far(self._distances),
            is_another_model=attachment.is_another_model(*self._checked),
        )

    def _unexplained(self) -> Explanation:
        plain = self.plain
        steady = self.compared & (plain.columns == 0)
        disorder = 0.0
        if 2 * steady.sum() > self.compared.sum():
            disorder = float(plain.pairs[np.ix_(steady, steady)].max(1).mean())
        other = replace(self.unchanged, kind="other", disorder=disorder)

        drift = self._drift(plain)
        if not self.inputs.any():
            # Without features, a slight change in the outputs may be all that shows of a great one.
            return replace(other, drift=max(drift, 2 * SLIGHT_DRIFT))
        # Much drift passes in part for a new mix, so a mix is believed only if little else is left.
        if mix := self._mix:
            left = self._drift(mix.misfit)
            if left < min(SLIGHT_DRIFT, drift / 2) and mix.overlap(plain) > THIN_MIX:
                return replace(other, weighting=mix, drift=left)
        return replace(other, drift=max(drift, disorder))

    def _drift(self, misfit: Misfit) -> float:
        of_inputs = misfit.rough_columns[self.inputs]
        of_outputs = misfit.rough_columns[self.compared & ~self.inputs]
        mean = of_inputs.sum() / max(1, len(of_inputs))
        worst = WORST_WEIGHT * of_inputs.max(initial=0)
        return float(max(mean, OUTPUTS_WEIGHT * of_outputs.mean(), worst, 1e-9))
