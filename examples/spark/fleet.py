"""The fleet's hourly averages and its 50 hottest readings, from a Settee archive, as JSON Lines in OUT.

    spark-submit examples/spark/fleet.py ARCHIVE OUT [--from DAY] [--to DAY]

ARCHIVE is a folder that every executor can reach, or s3a://BUCKET/PREFIX with the hadoop-aws package.
"""

import argparse
from datetime import date

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

HOTTEST = 50


def readings(spark: SparkSession, archive: str, first: date, last: date) -> DataFrame:
    # A field that appeared later is only in later files. The filter on `day` leaves whole folders unread.
    rows = spark.read.option("mergeSchema", True).parquet(archive)
    return rows.where(F.col("day").between(first, last))


def hourly_averages(rows: DataFrame) -> DataFrame:
    figures = [F.count("*").alias("readings"), F.avg("temperature").alias("temperature")]
    return rows.groupBy(F.date_trunc("hour", "ts").alias("hour")).agg(*figures).orderBy("hour")


def hottest(rows: DataFrame) -> DataFrame:
    order = [F.desc_nulls_last("temperature"), F.asc("serial"), F.asc("ts")]
    return rows.select("serial", "ts", "temperature").orderBy(*order).limit(HOTTEST)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("archive")
    parser.add_argument("out", help="a new folder, which gets hourly/ and hottest/")
    parser.add_argument("--from", dest="first", type=date.fromisoformat, default=date(1970, 1, 1))
    parser.add_argument("--to", dest="last", type=date.fromisoformat, default=date.max, help="included")
    args = parser.parse_args()

    spark = SparkSession.builder.appName("fleet").config("spark.sql.session.timeZone", "UTC").getOrCreate()
    rows = readings(spark, args.archive, args.first, args.last)
    hourly_averages(rows).coalesce(1).write.json(f"{args.out}/hourly")
    hottest(rows).write.json(f"{args.out}/hottest")
    spark.stop()


if __name__ == "__main__":
    main()
