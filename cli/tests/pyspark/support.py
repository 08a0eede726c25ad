"""A server and a folder for each class of tests, and a session for each test."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import textwrap
import time
import unittest
import warnings
from pathlib import Path

from pyspark.sql import SparkSession

ETL = os.environ["ETL"]
ENVIRONMENT = {**os.environ, "PYSPARK_PYTHON": sys.executable, "TZ": "UTC"}

os.environ["TZ"] = "UTC"
time.tzset()
logging.disable(logging.ERROR)


def start_server(folder, *flags, env=None):
    """Gives the process and the address that it has printed."""
    server = subprocess.Popen(
        [ETL, "serve", "--port", "0", *flags],
        cwd=folder,
        env={**ENVIRONMENT, **(env or {})},
        stdout=subprocess.PIPE,
        text=True,
    )
    with server.stdout:
        return server, server.stdout.readline().strip()


def stop_server(server):
    server.terminate()
    server.wait(20)


def rows(frame):
    return [tuple(row) for row in frame.collect()]


class InFolder(unittest.TestCase):
    """Tests that run `etl` in a new folder."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return str(path)

    def attempt(self, *arguments):
        command = [ETL, *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=ENVIRONMENT, capture_output=True, text=True, check=False
        )

    def etl(self, *arguments):
        done = self.attempt(*arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def events(self):
        log = self.folder / ".tributary" / "lineage.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()]


class OnServer(InFolder):
    """Tests that share one server, whose folder is `folder`, and have a session `spark` each."""

    flags = ()

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory())).resolve()
        cls.server, cls.address = start_server(cls.folder, *cls.flags)
        cls.addClassCleanup(stop_server, cls.server)

    def setUp(self):
        warnings.simplefilter("ignore")
        self.spark = self.new_session()

    def new_session(self, address=None):
        session = SparkSession.builder.remote(address or self.address).create()
        self.addCleanup(session.stop)
        return session

    def assertRows(self, frame, expected):
        """The same rows, in any order."""
        self.assertCountEqual(rows(frame), expected)

    def error_of(self, action, kind=Exception):
        with self.assertRaises(kind) as caught:
            action()
        return caught.exception
