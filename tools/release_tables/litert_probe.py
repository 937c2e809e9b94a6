"""Prints the ops of the interpreter that is first on PYTHONPATH, as its resolver finds them."""

from __future__ import annotations

import json
import os
import runpy
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

model, backend_probe = Path(sys.argv[1]), sys.argv[2]
folder = Path(os.environ["PYTHONPATH"].split(os.pathsep)[0])
(interpreter,) = folder.glob("*/interpreter.py")


def describe(resolver: Any, _: int) -> None:
    libraries = interpreter.parent.glob("*.so")
    names = {name for each in libraries for name in resolver.named_in(each)}
    print(json.dumps({"op_versions": resolver.highest_versions(), "custom_ops": sorted(names)}))


api = import_module(f"{interpreter.parent.name}.interpreter")
runpy.run_path(backend_probe)["with_resolver"](api, model.read_bytes(), describe)
