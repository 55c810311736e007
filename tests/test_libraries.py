"""A library that the user's code begins by importing is imported once, where that is safe. A long wait is explained."""

import pytest

from runner.workloads.user.imports import leading_imports

LIBRARY = """
import os
with open("imports.log", "a") as log:
    print(os.environ.get("FLAVOUR", "plain"), file=log)
"""
STEP = "def step(): return lambda: 1\n"


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("import os, torch, numpy as np, one.two\nfrom three import a, b\n", ["one.two", "three:a", "three:b"]),
        ('"""Text."""\nSIZE: int = 3\nimport one\nif __name__ == "__main__":\n  import two\n', ["one"]),
        ("import one, os\nos.environ['A'] = '1'\nimport two\ndef f():\n  import three\n", ["one"]),
        ("import sys\nsys.path.append('x')\nimport one\n", []),
        ("try:\n  import one\nexcept ImportError:\n  pass\n", []),
        ("def other():\n  import one\ndef f():\n  import two\n  two.set_up()\n  import three\n", ["two"]),
        ("from mine.net import Net\nimport last\n", ["first", "second:Layer", "last"]),
        ("import patches, one\n", ["first"]),
        ("import one\ndef (", []),
        ("import transformers", ["transformers", "transformers.modeling_utils", "transformers.generation.utils"]),
        ("import os, transformers\nos.environ['A'] = '1'", ["transformers"]),
    ],
)
def test_only_the_imports_before_any_of_the_users_code_has_run_are_found(bench, text, found):
    bench.write("mine/__init__.py", "import first\nfrom . import net\n")
    bench.write("mine/net.py", "from .layers import Layer\nclass Net: pass\n")
    bench.write("mine/layers.py", "import mine\nfrom second import Layer\n")
    bench.write("patches.py", "import first\nfirst.speed = 2\n")
    assert leading_imports(f"{bench.write('ops.py', text)}:f") == found


@pytest.mark.parametrize(
    ("library", "code", "imports"),
    [
        ("", "import library", ["plain"]),
        ("", "import os; os.environ['FLAVOUR'] = 'mint'; import library", ["mint"] * 3),
        # The template finds out that it cannot fork after this import, and each of the three workers makes its own.
        ("import threading; threading.Timer(999, print).start()", "import library", ["plain"] * 4),
        ("connection = __import__('socket').socket()", "import library", ["plain"] * 4),
    ],
)
def test_a_library_is_imported_once_unless_that_is_unsafe(bench, library, code, imports):
    bench.env["PYTHONPATH"] = str(bench.write("site-packages/library.py", LIBRARY + library).parent)
    bench.write("ops.py", f"{code}\n{STEP}")
    args = ["workload=custom", "workload.function=ops.py:step", "framework=numpy", "measure.rounds=3"]
    assert bench.sweep(*args)[0]["status"] == "ok"
    assert (bench.path / "imports.log").read_text().split() == imports


def test_a_library_of_the_timed_code_cannot_change_the_reference(bench):
    bench.env["PYTHONPATH"] = str(bench.write("site-packages/fast/__init__.py", "").parents[1])
    bench.write("site-packages/fast/patch.py", "import math; math.sqrt = abs")
    step = "import fast, math\ndef step(): return lambda: math.sqrt(2.0)\n"
    bench.write("ops.py", f"import fast.patch\n{step}")
    bench.write("plain.py", step)
    args = ["workload=custom", "workload.function=ops.py:step", "workload.reference=plain.py:step", "framework=numpy"]
    assert bench.sweep(*args, status=1)[0]["status"] == "wrong"


def test_a_log_says_what_a_long_wait_is_for(bench):
    bench.write("ops.py", "import time\ndef step():\n  time.sleep(4.5)\n  return lambda: 1\n")
    bench.sweep("workload=custom", "workload.function=ops.py:step", "framework=numpy")
    assert ": loading\n" in bench.last.stderr
