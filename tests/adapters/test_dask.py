import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from synthetic import problem

import unrisk_fast as ur
from unrisk_fast.dask import sketch

VIEWS = problem(3, 6000)[0]
TABLE = pd.DataFrame(np.hstack(VIEWS), columns=[f"{view}_{c}" for view in "abc" for c in range(3)])


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        yield client


def assert_whole(merged):
    whole = ur.RiskSketch(3)
    whole.update(VIEWS)
    assert merged.n_rows == 6000
    np.testing.assert_allclose(merged._snapshot().moments.tensor, whole._snapshot().moments.tensor)
    assert merged.estimate().risk.value == pytest.approx(whole.estimate().risk.value, abs=1e-6)


def test_arrays_chunked_in_any_way():
    chunks = [((1000, 0, 5000), (1, 2)), (700, 1), (6000, 3)]
    assert_whole(sketch([da.from_array(view, each) for view, each in zip(VIEWS, chunks)], 3))
    assert_whole(sketch(da.from_array(np.array(VIEWS), (2, 900, 2)), 3))


def test_a_dataframe_with_empty_partitions():
    assert_whole(
        sketch(
            dd.from_map(
                lambda rows: TABLE[slice(*rows)], [(0, 0), (0, 2500), (9, 9), (2500, 6000)]
            ),
            3,
        )
    )


def test_files(tmp_path):
    TABLE[:0].to_csv(tmp_path / "a.csv")
    TABLE[:1000].to_csv(tmp_path / "b.csv")
    TABLE[1000:].iloc[:, ::-1].to_parquet(tmp_path / "c.parquet")
    assert_whole(sketch([tmp_path], 3))


def test_a_bad_row_is_named():
    bad = VIEWS[1].copy()
    bad[2003, 1] = np.nan
    with pytest.raises(ur.InputError, match="partition 2: view 1, row 3, column 1"):
        sketch([da.from_array(view, 1000) for view in (VIEWS[0], bad, VIEWS[2])], 3)


def test_a_worker_that_dies_loses_and_doubles_nothing(tmp_path):
    def die_once(block, block_id=None):
        if block_id[0] == 7 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return block

    a, b, c = (da.from_array(view, (500, 3)) for view in VIEWS)
    assert_whole(sketch([a, b.map_blocks(die_once, meta=VIEWS[1][:0]), c], 3))
    assert (tmp_path / "died").exists()


def test_frames_in_a_mapping_are_matched_by_name_whatever_their_partitions():
    views, _ = problem(3, 3000)
    frames = [pd.DataFrame(x, columns=["cat", "dog", "eel"]) for x in views]
    frames = dd.from_pandas(frames[0], 3), dd.from_pandas(frames[1].iloc[:, ::-1], 7), frames[2]
    report = sketch(dict(zip("abc", frames)), 3).estimate()
    assert report.classes == ("cat", "dog", "eel")
    assert report.accuracy.value == pytest.approx(ur.estimate_risk(views).accuracy.value, abs=1e-3)


def test_single_columns_with_a_block_of_two_rows():
    views = [x[:, 1] - x[:, 0] for x in problem(2, 2002)[0]]
    for view in views:
        view[:2] = 0.25, 0.5
    merged = sketch([da.from_array(x, ((2, 1000, 1000),)) for x in views], 2)
    assert merged.estimate().risk.value == pytest.approx(ur.estimate_risk(views).risk.value, 0.01)
