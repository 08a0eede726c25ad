"""Lets functions import and find what the client has added to its session."""

from __future__ import annotations

import importlib
import os
import shutil
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pyspark

IMPORTABLE_ARCHIVES = (".zip", ".egg", ".whl", ".jar")


def install(folder: str, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    files, modules = Path(folder, "files"), Path(folder, "pyfiles")
    for archive in sorted(Path(folder, "archives").glob("*")):
        name, _, alias = archive.name.partition("#")
        unpack(archive, files / (alias or name))
    packages = [it for it in sorted(modules.glob("*")) if it.suffix in IMPORTABLE_ARCHIVES]
    configured = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    wanted = [*map(str, [modules, *packages, files]), *configured]
    sys.path[:0] = [path for path in wanted if path not in sys.path]
    importlib.invalidate_caches()
    # The client-only package of PySpark has no SparkFiles.
    if spark_files := getattr(pyspark, "SparkFiles", None):
        spark_files._root_directory, spark_files._is_running_on_worker = str(files), True


def unpack(archive: Path, target: Path) -> None:
    """Several workers may do this at once, so the folder appears whole or not at all."""
    if target.exists():
        return
    target.parent.mkdir(exist_ok=True)
    staged = tempfile.mkdtemp(dir=target.parent.parent)
    try:
        if zipfile.is_zipfile(archive):
            shutil.unpack_archive(archive, staged, "zip")
        else:
            with tarfile.open(archive) as members:
                members.extractall(staged, filter="data")
        os.rename(staged, target)
    except OSError:
        if not target.exists():
            raise
    finally:
        shutil.rmtree(staged, ignore_errors=True)
