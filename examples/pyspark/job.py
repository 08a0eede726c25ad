"""What each country's customers have paid. The argument is the folder of the CSV files."""

import sys

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

spark = SparkSession.builder.appName("totals").getOrCreate()


def read(name: str) -> DataFrame:
    return spark.read.csv(f"{sys.argv[1]}/{name}.csv", header=True, inferSchema=True)


paid = read("orders").filter(F.col("status") == "paid")
with_country = paid.join(read("customers"), "customer_id")
totals = with_country.groupBy("country").agg(F.sum("amount").alias("total"))
totals.write.mode("overwrite").parquet("out/totals")
totals.orderBy("country").show()
