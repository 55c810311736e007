"""Copies, offloading and the integrity stress test."""

from pathlib import Path

import pytest
from support import EVERY_FRAMEWORK, by, processes_in, warned, with_mount

ROUTES = "workload.route=h2d,d2h,d2d,shm,p2p,bidir,fanout"
INTEGRITY = ["workload=integrity", "workload.parallel=2", "size=64KB"]

# The first process to make 50 copies dies.
MORTAL = """
import contextlib, os
from runner.backends.numpy import NumpyBackend

class Backend(NumpyBackend):
    copies = 0

    def copy(self, destination, source):
        super().copy(destination, source)
        self.copies += 1
        if self.copies == 48 and os.environ.get("FLIP"):
            destination[0] ^= 1
        if self.copies == 50:
            with contextlib.suppress(FileExistsError), open("died", "x"):
                os.kill(os.getpid(), 9)
"""


def test_every_route_is_a_checked_copy_on_every_framework(bench):
    options = ["workload.source=reuse,new", "workload.out=reuse,new", "workload.devices=3"]
    results = bench.sweep("workload=copy", EVERY_FRAMEWORK, ROUTES, *options, "size=100001")
    assert len(results) == 4 * 7 * 4
    for result in results:
        metrics, route = result["metrics"], result["task"]["options"]["route"]
        assert (result["status"], result["checked"], result["headline"]) == ("ok", True, "gbps"), result["reason"]
        assert metrics["bytes"] == 100001 * {"bidir": 2, "fanout": 3}.get(route, 1)
        assert 0 < metrics["queue_s"] <= metrics["time_s"] and result["mechanism"]
        assert metrics.get("gbps_per_device") == (pytest.approx(metrics["gbps"] / 3) if route == "fanout" else None)
    assert not list(Path("/dev/shm").glob("tensorbench-*"))


def test_a_copy_holds_its_two_buffers_and_no_alias_or_spare(bench):
    args = ["workload.route=d2h,shm", "workload.out=reuse,new", "size=64MB", "measure.iters=2", "measure.warmup=1"]
    for result in bench.sweep("workload=copy", EVERY_FRAMEWORK, *args):
        assert 0.95 <= result["metrics"]["peak_memory_bytes"] / 2**27 <= 1.3, result["task"]


def test_offload_times_each_direction_and_says_that_a_cpu_is_synchronous(bench):
    for result in bench.sweep("workload=offload", EVERY_FRAMEWORK, "size=64x64x10", "measure.iters=1"):
        metrics = result["metrics"]
        assert result["checked"] and metrics["bytes"] == 2 * 64 * 64 * 10 * 4 and warned(result, "synchronous")
        assert metrics["offload_s"] + metrics["reload_s"] == pytest.approx(metrics["time_s"])
        assert metrics["reload_gbps"] == pytest.approx(metrics["bytes"] / 2 / metrics["reload_s"] / 1e9)


def test_a_small_dev_shm_is_a_skip(bench):
    small = with_mount("mount -t tmpfs -o size=1m tmpfs /dev/shm")
    results = by(
        bench.sweep("workload=copy", "framework=numpy", "workload.route=shm", "size=4KB,2MB", prefix=small), "size"
    )
    assert results[4096]["status"] == "ok"
    assert results[2**21]["status"] == "skipped" and "2 MiB in /dev/shm, and 1 MiB is free" in results[2**21]["reason"]


def test_injected_flips_are_found_exactly(bench):
    results = bench.sweep(*INTEGRITY, EVERY_FRAMEWORK, "workload.repeat=15", "workload.inject=0,7", status=1)
    for result in results:
        injected, processes = result["task"]["options"]["inject"], result["details"]["processes"]
        assert (result["metrics"]["copies"], result["metrics"]["mismatches"]) == (30, injected)
        assert result["status"] == ("wrong" if injected else "ok") and ("gbps" in result["metrics"]) == (not injected)
        assert [each["copies"] for each in processes] == [15, 15]
        found = [mismatch for each in processes for mismatch in each["first"]]
        assert len(found) == injected and all(each["bytes"] == 1 and each["offset"] < 2**16 for each in found)
        assert warned(result, "single queue") == (result["task"]["framework"] == "tinygrad")
    assert bench.last.stderr.count("integrity: mismatch in process") == 4 * 7


def test_the_race_shows_only_when_both_cures_are_off(bench):
    cures = ["workload.sync_create=true,false", "workload.same_stream=true,false", "workload.raw=true,false"]
    results = bench.sweep(*INTEGRITY, "framework=torch", "size=2MB", "workload.repeat=20", *cures, status=1)
    for (sync_create, same_stream, raw), result in by(results, "sync_create", "same_stream", "raw").items():
        assert ("memmove" in result["mechanism"]) == raw
        if sync_create or same_stream:
            assert (result["status"], result["metrics"]["mismatches"]) == ("ok", 0)
        else:
            assert result["status"] == "wrong" and "asked for" in result["reason"]


def test_a_process_that_dies_does_not_hang_the_others_or_lose_what_it_found(bench):
    bench.write("mine/framework/mortal.py", MORTAL)
    bench.write("mine/framework/mortal.yaml", "_target_: mortal.py:Backend\n")
    (result,) = bench.sweep("--config-dir", "mine", "framework=mortal", *INTEGRITY, "workload.repeat=2500", status=1)
    assert result["status"] == "failed" and "SIGKILL" in result["reason"]
    assert max(each["copies"] for each in result["details"]["processes"]) == 2500
    assert not processes_in(bench.path)

    (bench.path / "died").unlink()
    args = ["framework=mortal", *INTEGRITY, "workload.parallel=1", "env.FLIP=1"]
    (result,) = bench.sweep("--config-dir", "mine", *args, status=1)
    assert result["status"] == "wrong" and "1 of 23 copies differ" in result["reason"] and "SIGKILL" in result["reason"]
