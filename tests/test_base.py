"""`ab --base`: each side runs its own revision of the user's repository."""

import json
import shutil
import subprocess

import pytest
from support import CUSTOM

BENCHMARK = "import pkg.ops\ndef f():\n    print(pkg.ops.VERSION)\n    return pkg.ops.step\n"

# As setuptools installs an editable package: a finder that knows where it is.
FINDER = """
import importlib.util, sys
class Finder:
    def find_spec(self, name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, %r) if name == "pkg" else None
sys.meta_path.append(Finder())
"""


def git(bench, *args):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    return subprocess.check_output(["git", *identity, *args], cwd=bench.path, text=True)


def write_package(bench, where, version, value=1):
    bench.write(f"{where}pkg/__init__.py", "")
    bench.write(f"{where}pkg/ops.py", f"VERSION = {version!r}\nstep = lambda: {value}\n")


def repository(bench, where="src/"):
    write_package(bench, where, "old")
    bench.write("bench.py", BENCHMARK)
    bench.write(".gitignore", "outputs\n.locks\nsite\n")
    for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        git(bench, *args)
    write_package(bench, where, "new")


def ab(bench, *args, file="bench.py", status=0, **env):
    quiet = ["measure.rounds=1", "measure.time=0.005", "roofline=false", "tracking.enabled=false", "--format", "json"]
    done = bench.run(
        "ab", "--base", "HEAD", *CUSTOM, f"workload.function={file}:f", *quiet, *args, env=env, status=status
    )
    return json.loads(done.stdout)[0], bench.export()


def printed(bench, result):
    name = f"{result['sweep']}/logs/{result['task']['id']}-0{result['side']}.log"
    return (bench.outputs / name).read_text().split()[0]


@pytest.mark.parametrize("how", ["flat", "PYTHONPATH", "editable"])
def test_each_side_imports_its_own_code_and_the_repository_is_left_alone(bench, how):
    repository(bench, "" if how == "flat" else "src/")
    bench.write("site/sitecustomize.py", FINDER % str(bench.path / "src/pkg/__init__.py") if how == "editable" else "")
    env = {"PYTHONPATH": "src" if how == "PYTHONPATH" else "site", "PYTHONDONTWRITEBYTECODE": ""}

    def state():
        return {
            path: path.read_bytes()
            for path in bench.path.rglob("*")
            if path.is_file() and not {"outputs", ".locks", "site"} & set(path.parts)
        }

    before = state()
    row, (a, b) = ab(bench, **env)
    assert (printed(bench, a), printed(bench, b), row["checked"]) == ("old", "new", True) and state() == before
    assert a["commit"] == git(bench, "rev-parse", "HEAD").strip() and a["code"] != b["code"]
    assert not any("edited" in text for text in a["warnings"] + b["warnings"])


@pytest.mark.parametrize("file", ["added.py", "benchmarks/added.py"])
def test_a_benchmark_that_the_revision_lacks_comes_from_the_working_tree(bench, file):
    repository(bench)
    bench.write(file, BENCHMARK)
    write_package(bench, "src/", "new", value=2)
    row, (a, b) = ab(bench, file=file, status=1, PYTHONPATH="src")
    assert (printed(bench, a), printed(bench, b), row["verdict"]) == ("old", "new", "broken")


def test_an_installed_copy_is_refused(bench):
    repository(bench)
    shutil.copytree(bench.path / "src", copy := bench.path / "site/lib/site-packages")
    _, results = ab(bench, status=1, PYTHONPATH=str(copy))
    assert all(each["status"] == "failed" and "pip install -e" in each["reason"] for each in results)


def test_a_side_that_runs_nothing_of_the_revision_is_refused(bench):
    repository(bench)
    bench.write("added.py", "def f(): return int")
    assert "ran no code from there" in ab(bench, file="added.py", status=1)[1][0]["reason"]


def test_a_revision_that_is_not_there_is_a_mistake(cli, bench):
    assert "needs git" in cli("ab", "--base", "main")[2]
    repository(bench)
    for revision in ("absent", "--help"):
        status, _, stderr = cli("ab", f"--base={revision}")
        assert status == 2 and "no such commit" in stderr
