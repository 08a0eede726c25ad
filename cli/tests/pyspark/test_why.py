"""`why` and `why-not` for a program, from the record of its run."""

import json
import stat
from pathlib import Path

from support import InFolder

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"

PROGRAM = """
    from pyspark.sql import SparkSession, functions as F
    spark = SparkSession.builder.config("fs.s3a.secret.key", "hunter2").getOrCreate()
    open("ran", "a").write("x")
    spark.read.csv("orders.csv", "id INT, amount STRING").createTempView("orders")
    numbers = spark.sql("SELECT id, int(amount) + 1 AS amount FROM orders")
    numbers.createOrReplaceTempView("orders")
    numbers.localCheckpoint().where(F.col("amount") > 0).write.mode("overwrite").parquet("once")
    spark.sql("CREATE OR REPLACE TABLE kept AS SELECT * FROM orders WHERE id > 1")
"""


class Why(InFolder):
    def lines_behind(self, *question):
        answer = json.loads(self.etl("why", *question, "--format", "json"))
        return sorted((Path(row["file"]).name, row["row"]) for row in answer["rows"])

    def test_the_example(self):
        job = str(EXAMPLES / "pyspark" / "job.py")
        shown = self.etl("run", job, "--", str(EXAMPLES / "customer_report"))
        self.assertIn("|     NO|200.0|", shown)
        self.assertRegex(self.etl("lineage", "upstream", "totals:total"), r"orders\.csv\s+amount")
        self.assertEqual(
            self.lines_behind(job, "--output", "totals", "--where", "total > 100"),
            [("customers.csv", 1), ("orders.csv", 1), ("orders.csv", 3)],
        )
        fates = self.etl("why-not", job, "--input", "orders.csv", "--where", "order_id > 3")
        self.assertRegex(fates, r"(?s)order_id = 5.*job\.py:15.*status.*order_id = 6.*reached")

    def test_a_programs_frames_keep_the_files_and_the_views_that_they_found(self):
        program = """
            from pyspark.sql import SparkSession
            spark = SparkSession.builder.getOrCreate()
            spark.range(2).write.parquet("ids")
            missing = spark.range(5).subtract(spark.read.parquet("ids"))
            missing.write.mode("append").parquet("ids")
            missing.createTempView("t")
            doubled = spark.sql("SELECT id * 2 AS id FROM t")
            doubled.createOrReplaceTempView("t")
            print(missing.count(), spark.read.parquet("ids").count(), doubled.groupBy().sum().first()[0])
            try:
                spark.read.parquet("nowhere")
            except Exception as error:
                print(error.getCondition())
            try:
                doubled["idd"]
            except Exception as error:
                print(error.getCondition(), hasattr(doubled, "id"), hasattr(doubled, "idd"))
        """
        self.write("job.py", program)
        self.assertEqual(
            self.etl("run", "job.py"),
            "3 5 18\nPATH_NOT_FOUND\nUNRESOLVED_COLUMN.WITH_SUGGESTION True False\n",
        )

    def test_views_settings_and_statements_are_replayed_and_nothing_is_run(self):
        self.write("orders.csv", "1,5\n2,x\n3,7\n")
        self.write("job.py", PROGRAM)
        for _ in range(2):
            self.etl("run", "job.py", "--conf", "spark.sql.ansi.enabled=false")
        self.assertEqual(
            self.lines_behind("job.py", "--output", "once", "--where", "amount = 6"),
            [("orders.csv", 1)],
        )
        self.assertEqual(
            self.lines_behind("job.py", "--output", "kept", "--where", "amount IS NULL"),
            [("orders.csv", 2)],
        )
        self.assertEqual((self.folder / "ran").read_text(), "xx")

        [record] = (self.folder / ".tributary").glob("lineage.jsonl.records/*/*")
        self.assertEqual(stat.S_IMODE(record.stat().st_mode), 0o600)
        self.assertNotIn("hunter2", record.read_text())

        self.write("orders.csv", "4,5\n")
        question = ["job.py", "--output", "once", "--where", "amount = 6"]
        self.assertIn("orders.csv has changed", self.attempt("why", *question).stderr)
        self.assertEqual(self.lines_behind(*question, "--current"), [("orders.csv", 1)])
