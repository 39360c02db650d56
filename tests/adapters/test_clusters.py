"""The Spark and Ray examples, in local mode. They are slow, and need the ``clusters`` extra."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from deployed import customers, estimate, reference, scorer

EXAMPLES = Path(__file__).parents[2] / "examples"
LOCAL = {
    "PYSPARK_PYTHON": sys.executable,
    "PYSPARK_SUBMIT_ARGS": "--master local[2] --conf spark.ui.enabled=false pyspark-shell",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on the loopback address
    "RAY_ADDRESS": "local",
}


@pytest.mark.parametrize(("package", "example"), [("pyspark", "on_spark"), ("ray", "on_ray")])
def test_a_cluster_gives_one_processs_answer(tmp_path, package, example):
    pytest.importorskip(package)
    table = customers(9000, 1)[0]
    table["age"] /= 10
    logs = table.assign(score=scorer()(table)[:, 1], part=table.index // 2500)
    logs.to_parquet(tmp_path / "logs", partition_cols=["part"])
    reference().save(tmp_path / "m.ref")
    line = [sys.executable, EXAMPLES / f"{example}.py", tmp_path / "logs", tmp_path / "m.ref"]
    done = subprocess.run(line, env=os.environ | LOCAL, capture_output=True, text=True, timeout=400)
    assert "9,000 rows" in done.stdout and "age is about a tenth" in done.stdout, done.stderr
    printed = float(re.search(r"^model +([\d.]+)", done.stdout, re.MULTILINE)[1])
    assert printed == pytest.approx(estimate(table).accuracy.value, abs=0.003)
