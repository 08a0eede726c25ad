"""`etl run job.py`."""

import signal
import subprocess
import textwrap
import venv

from support import ENVIRONMENT, ETL, InFolder, OnServer

HEAD = """
import sys
from pyspark.sql import SparkSession, functions as F
spark = SparkSession.builder.master("yarn").enableHiveSupport().getOrCreate()
"""


class Programs(InFolder):
    def job(self, body, name="job.py"):
        return self.write(name, HEAD + textwrap.dedent(body))

    def attempt_with(self, environment, *arguments, **options):
        command, environment = [ETL, *arguments], {**ENVIRONMENT, **environment}
        options.update(cwd=self.folder, env=environment, capture_output=True, text=True)
        return subprocess.run(command, check=False, **options)

    def test_a_program_has_its_arguments_streams_modules_and_keys(self):
        self.write("jobs/beside.py", "def word(): return 'a'")
        self.write("lib/extra.py", "def word(): return 'b'")
        self.write(
            "conf/spark-defaults.conf",
            """
            # Keys come in several styles.
            spark.master                yarn
            spark.sql.session.timeZone = Europe/\\
                Oslo
            spark.own.key:first
            spark.own.other\\u0020key a=b
            """,
        )
        body = """
            import beside, extra
            words = spark.range(1).select(F.udf(beside.word)(), F.udf(extra.word)()).first()
            keys = ["spark.sql.session.timeZone", "spark.own.key", "spark.own.other key"]
            print(__name__, *sys.argv, input(), *words, *map(spark.conf.get, keys))
            print("token" in open("/proc/self/cmdline").read())
            sys.exit(3)
        """
        self.job(body, "jobs/job.py")
        flags = "--py-files lib/extra.py --conf spark.own.key=second -- --day 1"
        environment = {"SPARK_CONF_DIR": "conf"}
        done = self.attempt_with(environment, "run", "jobs/job.py", *flags.split(), input="in\n")
        expected = "__main__ jobs/job.py --day 1 in a b Europe/Oslo second a=b\nFalse\n"
        self.assertEqual((done.returncode, done.stdout), (3, expected), done.stderr)
        self.assertEqual({event["job"]["name"] for event in self.events()}, {"job"})

    def test_an_error_names_its_line_and_none_of_ours(self):
        self.job("frame = spark.range(3).select('absent')\nframe.collect()")
        done = self.attempt("run", "job.py")
        self.assertEqual(done.returncode, 1)
        self.assertIn("job.py:4", done.stderr)
        self.assertNotIn("_tributary", done.stderr)

    def test_a_program_for_classic_spark(self):
        self.write("in.csv", "k,v\na,1\nb,2\n")
        self.write("words.txt", "a b\na\n")
        program = """
            from pyspark import RDD, SparkConf, SparkContext, SparkFiles
            from pyspark.sql import HiveContext, Row, SparkSession, functions as F
            sc = SparkContext(conf=SparkConf().setMaster("local").setAppName("old").set("a.b", "c"))
            sc.setLogLevel("ERROR")
            sql = HiveContext(sc)
            assert SparkSession(sc).sparkContext is sc is SparkContext.getOrCreate()
            assert isinstance(SparkSession(sc), SparkSession) and not isinstance(sc, SparkSession)
            rows: RDD[Row] = sc.emptyRDD()
            assert (sc.appName, sc.getConf().get("a.b"), sql.getConf("a.b")) == ("old", "c", "c")
            sc._jsc.hadoopConfiguration().set("dfs.replication", "2")
            assert sql.getConf("spark.hadoop.dfs.replication") == "2"

            frame, names = sql.read.csv("in.csv", header=True), sc.broadcast({"a": "A"})
            named = frame.rdd.map(lambda row: Row(name=names.value.get(row.k), v=int(row.v))).toDF()
            assert named.collect() == [Row(name="A", v=1), Row(name=None, v=2)]
            named.write.parquet("named")
            assert frame.rdd.flatMap(list).toDF("string").count() == 4
            assert not frame.rdd.isEmpty() and frame.repartition(3).rdd.getNumPartitions() == 3
            assert frame.toJSON().first() == '{"k":"a","v":"1"}'
            assert sql.read.json(sc.parallelize(['{"n": 1}'])).collect() == [Row(n=1)]
            assert sc.parallelize(range(5), 2).glom().collect() == [[0, 1], [2, 3, 4]]
            words = sc.textFile("words.txt").flatMap(str.split).map(lambda word: (word, 1))
            assert words.reduceByKey(int.__add__).collectAsMap() == {"a": 2, "b": 1}
            sc.addFile("words.txt")
            assert open(SparkFiles.get("words.txt")).read() == "a b\\na\\n"

            count = sc.accumulator(0)
            frame.rdd.foreach(lambda row: count.add(1))
            assert count.value == 2
            for refused in [lambda: frame.rdd.cogroup, lambda: sc._jvm.java, lambda: frame.foreach(count.add)]:
                try:
                    refused()
                except Exception as error:
                    print(error)
            sc.stop()
        """
        printed = self.etl("run", self.write("job.py", program))
        for name in ["`RDD.cogroup`", "`_jvm.java`", "an accumulator"]:
            self.assertIn(name, printed)
        self.assertEqual({event["job"]["name"] for event in self.events()}, {"old"})
        self.assertIn("in.csv", self.etl("lineage", "upstream", "named:v"))

    def test_a_program_logs_through_log4j(self):
        program = """
            import sys
            from pyspark.sql import SparkSession
            spark, sys.stderr = SparkSession.builder.getOrCreate(), sys.stdout
            log4j = spark._jvm.org.apache.log4j
            log = log4j.LogManager.getLogger("night")
            log.info("begun")
            log.debug("hidden")
            spark.sparkContext.setLogLevel("warn")
            log.info("hidden")
            log4j.Logger.getLogger("night").setLevel(log4j.Level.DEBUG)
            log.debug("shown")
        """
        lines = self.etl("run", self.write("job.py", program)).splitlines()
        self.assertEqual([line[18:] for line in lines], ["INFO night: begun", "DEBUG night: shown"])

    def test_a_signal_ends_a_write_and_leaves_nothing(self):
        self.job("""
            def slow(n):
                print("began", flush=True)
                __import__("time").sleep(100)
            spark.range(1).select(F.udf(slow)("id").alias("n")).write.parquet("out/rows")
        """)
        for number in (signal.SIGINT, signal.SIGTERM):
            options = {"cwd": self.folder, "env": ENVIRONMENT, "stderr": subprocess.PIPE}
            with subprocess.Popen([ETL, "run", "job.py"], text=True, **options) as etl:
                self.assertIn("began\n", etl.stderr)
                etl.send_signal(number)
                # The pipe closes only when the program and the worker have ended too.
                etl.communicate(timeout=20)
            self.assertEqual(etl.returncode, 128 + number)
            self.assertEqual([it for it in self.folder.glob("out/**/*") if it.is_file()], [])
            self.assertEqual(self.events()[-1]["eventType"], "FAIL")

    def test_what_is_missing_is_named(self):
        self.assertIn("cannot read absent.py", self.attempt("run", "absent.py").stderr)
        venv.create(self.folder / "bare")
        self.job("")
        for python, expected in [("bare/bin/python", "pyspark[connect]"), ("no", "PYSPARK_PYTHON")]:
            done = self.attempt_with({"PYSPARK_PYTHON": python}, "run", "job.py")
            self.assertEqual(done.returncode, 1)
            self.assertIn(expected, done.stderr)


class Remote(OnServer):
    def test_a_program_runs_on_the_server_that_is_named(self):
        self.spark.range(7).createGlobalTempView("there")
        self.write("lib/extra.py", "def double(n): return n * 2")
        body = """
            import extra
            print(spark.table("global_temp.there").select(F.max(F.udf(extra.double, "long")("id"))).first()[0])
        """
        job = self.write("job.py", HEAD + textwrap.dedent(body))
        printed = self.etl("run", job, "--remote", self.address, "--py-files", "lib/extra.py")
        self.assertEqual(printed, "12\n")
