"""Damaged plans get an error or an answer, and never a panic. `ROUNDS` makes it run longer."""

import datetime
import decimal
import os
import random
import uuid

import grpc
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.connect import proto

from support import OnServer

ROUNDS = int(os.environ.get("ROUNDS", "1500"))


def seeds(spark):
    """None of them names a file, a server or a Python function, so no mutation reaches one."""
    rows = spark.createDataFrame([(1, "a", [1.5], (2, {"k": b"v"}))], ["n", "s", "l", "r"])
    numbers = spark.range(1, 9, 2)
    literals = [decimal.Decimal("1.5"), datetime.date(2020, 1, 2), datetime.timedelta(1), [1], None]
    window = Window.partitionBy("s").orderBy(F.desc("n")).rowsBetween(-1, 2)
    return [
        rows.select(*map(F.lit, literals), rows.r.withField("_1", rows.l[0]), rows["*"]),
        rows.withColumn("w", F.sum("n").over(window)).drop("l").toDF(*"abcd").dropDuplicates(["a"]),
        rows.join(numbers, rows.n == numbers.id, "left").orderBy("s").limit(2).offset(1),
        rows.groupBy("s").pivot("n", [1, 2]).agg(F.max(F.when(rows.n > 0, 1).otherwise(2))),
        rows.cube("n", "s").count().unionByName(numbers, allowMissingColumns=True),
        rows.fillna({"n": 1, "s": "x"}).replace(1, 2).dropna(thresh=2).summary("min", "5%"),
        rows.select(F.transform("l", lambda x, i: x + i), F.col("n").cast("decimal(9,2)")),
        rows.where(numbers.where(F.col("id") == F.col("n").outer()).exists()).to(rows.schema),
        rows.unpivot("s", ["n"], "k", "v").sample(0.5, 1).alias("t").select("t.*"),
    ]


def mutated(message, others, draw):
    """The message with one field, at any depth, cleared or given another value."""
    leaves, pending = [], [message]
    while pending:
        parent = pending.pop()
        for field, value in parent.ListFields():
            leaves.append((parent, field))
            if field.message_type and not field.message_type.GetOptions().map_entry:
                pending.extend([value] if hasattr(value, "ListFields") else value)
    parent, field = draw.choice(leaves)
    value = getattr(parent, field.name)
    if isinstance(value, bytes):
        at = draw.randrange(len(value))
        setattr(parent, field.name, value[:at] + bytes([draw.randrange(256)]) + value[at + 1 :])
    elif isinstance(value, str):
        setattr(
            parent, field.name, draw.choice(["", "`", "*", "n", "r._2.", "in", "when", "+", "{}"])
        )
    elif type(value) is int:
        setattr(parent, field.name, draw.choice([0, -1, 3, 39, 2**31 - 1, -(2**31)]))
    elif isinstance(value, proto.Relation) and draw.random() < 0.7:
        value.CopyFrom(draw.choice(others))
    elif hasattr(value, "append") and draw.random() < 0.7:
        del value[draw.randrange(len(value))]
    else:
        parent.ClearField(field.name)


class Fuzz(OnServer):
    def test_damaged_plans(self):
        host, token = self.address.removeprefix("sc://").split("/;token=")
        channel = self.enterContext(grpc.insecure_channel(host))
        analyze = channel.unary_unary("/spark.connect.SparkConnectService/AnalyzePlan")
        plans = [frame._plan.to_proto(self.spark.client).root for frame in seeds(self.spark)]
        draw, session, answered = random.Random(1), str(uuid.uuid4()), 0
        for _ in range(ROUNDS):
            request = proto.AnalyzePlanRequest(session_id=session)
            request.schema.plan.root.CopyFrom(draw.choice(plans))
            mutated(request.schema.plan, plans, draw)
            encoded = bytearray(request.SerializeToString())
            if draw.random() < 0.3:
                encoded[draw.randrange(len(session) + 2, len(encoded))] = draw.randrange(256)
            try:
                analyze(bytes(encoded), metadata=[("x-token", token)], timeout=20)
                answered += 1
            except grpc.RpcError as error:
                self.assertEqual(error.code(), grpc.StatusCode.INTERNAL, encoded.hex())
                self.assertNotIn("INTERNAL_ERROR", error.details(), encoded.hex())
        self.assertTrue(ROUNDS / 10 < answered < ROUNDS * 9 / 10, answered)
