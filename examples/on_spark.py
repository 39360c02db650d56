"""One model's logs in a Spark DataFrame: ``python on_spark.py logs.parquet model.ref``."""

import sys

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

import unrisk_fast as ur


def sketch_of(logs: DataFrame, features: list[str]) -> ur.RiskSketch:
    """Each partition makes a new sketch, so a task that runs again counts nothing twice."""

    def partition(batches):
        sketch = ur.RiskSketch(2, kind="probabilities")
        for batch in batches:
            sketch.update(model=batch["score"], features=batch.select(features))
        yield pa.record_batch({"sketch": [sketch.to_bytes()]})

    parts = logs.select("score", *features).mapInArrow(partition, "sketch binary")
    return parts.rdd.map(lambda row: ur.RiskSketch.from_bytes(row.sketch)).treeReduce(
        ur.RiskSketch.merge
    )


if __name__ == "__main__":
    reference = ur.Reference.load(sys.argv[2])
    spark = SparkSession.builder.getOrCreate()
    print(sketch_of(spark.read.parquet(sys.argv[1]), list(reference.features)).estimate(reference))
