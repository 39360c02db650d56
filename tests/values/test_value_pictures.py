"""What the plots and the page show of a regression."""

import numpy as np
import pytest
from forecasts import Sales, sales

import unrisk_fast as ur

pytest.importorskip("sklearn")
pytest.importorskip("matplotlib")
pytestmark = pytest.mark.filterwarnings("ignore::unrisk_fast.ReliabilityWarning")

from unrisk_fast import plots  # noqa: E402

KNOWN = sales(1500, 0)
HEALTHY = sales(800, 2)
DAYS = [sales(800, 1), HEALTHY.broken(0, -3)]


@pytest.fixture(scope="module")
def timeline():
    log = Sales(*map(np.concatenate, zip(*DAYS)))
    return ur.monitor(**log.given, reference=KNOWN.reference(), rows=800)


def test_the_predictions_are_drawn_before_a_fault_in_it_and_repaired(timeline):
    report = timeline.windows[1].report
    expected = {
        "reference": KNOWN.predicted,
        "these rows": DAYS[1].predicted,
        "repaired": report.predict(**DAYS[1].given),
    }
    drawn = {
        each.get_label(): each.get_data() for each in plots.predictions(report).axes[0].patches
    }
    assert drawn.keys() == expected.keys()
    for name, (shares, edges, _) in drawn.items():
        counts = np.histogram(expected[name].clip(edges[0], edges[-1]), edges)[0]
        np.testing.assert_allclose(shares, counts / counts.sum(), atol=2e-3)
    assert "repaired" not in timeline.windows[0].report.to_dict()["shift"]["predictions"]


def test_the_error_is_drawn_over_time(timeline):
    (ax,) = plots.over_time(timeline).axes
    assert ax.get_ylabel() == "mae"
    assert list(ax.lines[0].get_ydata()) == [each.report.mae.value for each in timeline.windows]


def test_both_pages_show_the_predictions_and_no_classes(timeline, tmp_path):
    for result in timeline, timeline.windows[1].report:
        plots.save_html(result, tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text()
        assert page.count('alt="predictions"') == 1 and "accuracy" not in page


def test_plots_of_the_other_kind_are_refused(timeline):
    for plot in plots.confusion, plots.class_mix:
        with pytest.raises(ur.InputError, match="no classes"):
            plot(timeline.windows[0].report)
    by_labels = ur.estimate_risk(model=KNOWN.predicted, labels=(range(99), KNOWN.y[:99]))
    with pytest.raises(ur.InputError, match="has a reference"):
        plots.predictions(by_labels)


def test_predictions_that_never_vary_can_be_drawn():
    constant = np.full(1500, 200.0)
    report = ur.estimate_risk(model=constant, reference=ur.Reference(y=KNOWN.y, model=constant))
    assert max(plots.predictions(report).axes[0].patches[1].get_data().values) == 1


def test_large_amounts_are_written_out_without_noise():
    assert str(ur.Estimate(1234567.891, 1200000.2, 1300000.7)) == "1234568 [1200000, 1300001]"
    assert str(ur.Estimate(1.7e9, 1.7e9 - 20, 1.7e9 + 20)).startswith("1700000000.0 [1699999980.0")
