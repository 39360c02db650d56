"""One model's logs in a Ray dataset: ``python on_ray.py logs.parquet model.ref``."""

import sys

import pyarrow as pa
import ray

import unrisk_fast as ur


def sketch_of(logs: ray.data.Dataset, features: list[str]) -> ur.RiskSketch:
    """Each block makes a new sketch, so a task that runs again counts nothing twice."""

    def block(table):
        sketch = ur.RiskSketch(2, kind="probabilities")
        sketch.update(model=table["score"], features=table.select(features))
        return pa.table({"sketch": [sketch.to_bytes()]})

    parts = logs.map_batches(block, batch_size=None, batch_format="pyarrow")
    return sum(ur.RiskSketch.from_bytes(row["sketch"]) for row in parts.iter_rows())


if __name__ == "__main__":
    reference = ur.Reference.load(sys.argv[2])
    logs = ray.data.read_parquet(sys.argv[1])
    print(sketch_of(logs, list(reference.features)).estimate(reference))
