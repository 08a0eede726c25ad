"""Runs a module of Tributary's package, whose sources are in the environment, not on disk."""

import importlib
import importlib.machinery
import os
import sys
import types

# The working directory must not hide the modules that are imported before the user's code runs.
if sys.path[0] == "":
    del sys.path[0]
# PySpark takes a main module without a file for a run of its own doctests.
__file__ = "<tributary>"
PREFIX = "TRIBUTARY_SOURCE_"
SOURCES = {
    "_tributary." + key[len(PREFIX) :]: os.environ.pop(key)
    for key in list(os.environ)
    if key.startswith(PREFIX)
}


class Importer:
    def find_spec(self, name: str, *_: object) -> object:
        if name != "_tributary" and name not in SOURCES:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=name not in SOURCES)  # type: ignore[arg-type]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        exec(compile(SOURCES.get(name, ""), f"<{name}>", "exec"), vars(module))


sys.meta_path.append(Importer())  # type: ignore[arg-type]
importlib.import_module("_tributary." + sys.argv.pop(1)).main()
