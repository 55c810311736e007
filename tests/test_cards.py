"""A lock names a card, however it was chosen. The drivers' answers are stand-ins."""

import pytest

from runner.core.task import Declaration, Job, Task
from runner.engine import locks
from runner.host import cards

A, B, C = (f"GPU-{letter * 8}-0000" for letter in "abc")


@pytest.fixture(autouse=True)
def machine(monkeypatch, tmp_path):
    for name in [name for name in cards.os.environ if name.endswith(("_VISIBLE_DEVICES", "_MASK", "DEVICE_ORDER"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(cards, "DEV", tmp_path / "dev")
    monkeypatch.setattr(cards, "KFD", tmp_path / "kfd")
    monkeypatch.setattr(cards, "_nvidia", dict)
    monkeypatch.setenv("TENSORBENCH_LOCK_DIR", str(tmp_path / "locks"))
    (tmp_path / "dev/dri").mkdir(parents=True)


def job(device, transfer=False, **env):
    return Job(Task("mm", "torch", device, 1, env=env), "", "", Declaration(transfer=transfer))


def lock(device, **env):
    return locks.scopes(job(device, **env))


def test_an_index_a_uuid_and_a_confined_job_take_the_same_lock(monkeypatch):
    monkeypatch.setattr(cards, "_nvidia", lambda: dict.fromkeys([A, B, C], "H100"))
    spellings = [("cuda:1", "0,1"), ("cuda", "1"), ("cuda", B), ("cuda:1", f"{C}, GPU-bbb"), ("cuda:1", "")]
    assert {name for device, mask in spellings for name in lock(device, CUDA_VISIBLE_DEVICES=mask)} == {f"cuda-{B}"}
    assert lock("cuda", ROCR_VISIBLE_DEVICES="1") == {f"cuda-{A}"}  # it is not NVIDIA's
    for own in (B, C):  # under ConstrainDevices each job sees one card, as number 0
        monkeypatch.setattr(cards, "_nvidia", lambda own=own: {own: "H100"})
        assert lock("cuda", CUDA_VISIBLE_DEVICES="0") == {f"cuda-{own}"}


def test_among_cards_of_several_models_an_index_may_be_any(monkeypatch):
    monkeypatch.setattr(cards, "_nvidia", lambda: {A: "T4", B: "H100"})
    assert lock("cuda") == {f"cuda-{A}", f"cuda-{B}"}
    assert lock("cuda", CUDA_DEVICE_ORDER="PCI_BUS_ID") == lock("cuda", CUDA_VISIBLE_DEVICES=A) == {f"cuda-{A}"}


def test_amds_two_masks_apply_one_after_the_other(tmp_path):
    for node in range(5):  # the first is the CPU, and the last is withheld
        (tmp_path / f"kfd/{node}").mkdir(parents=True)
        facts = f"simd_count {node}\ndrm_render_minor {127 + node}\nunique_id {node}\n"
        (tmp_path / f"kfd/{node}/properties").write_text(facts)
        (tmp_path / f"dev/dri/renderD{127 + node % 4}").touch()
    assert len(cards.visible("cuda", {})) == 3
    assert lock("cuda", ROCR_VISIBLE_DEVICES="1,2", HIP_VISIBLE_DEVICES="1") == lock("cuda:2") != lock("cuda:1")
    assert lock("cuda", ROCR_VISIBLE_DEVICES="GPU-0000000000000003") == lock("cuda:2")


def test_other_cards_go_by_their_device_files_and_the_rest_takes_the_host(tmp_path):
    for name in ("davinci4", "davinci10", "davinci_manager"):
        (tmp_path / "dev" / name).touch()
    assert lock("npu:1") == lock("npu", ASCEND_RT_VISIBLE_DEVICES="1") == {"npu-davinci10"}
    assert lock("xpu", ZE_AFFINITY_MASK="1.0") == lock("xpu:1") != lock("xpu")
    assert lock("cuda", transfer=True) == lock("opencl") == lock("cpu") == {locks.HOST}


def test_devices_are_not_probed_while_another_sweep_measures(bench, monkeypatch):
    monkeypatch.setenv("TENSORBENCH_LOCK_DIR", bench.env["TENSORBENCH_LOCK_DIR"])
    with locks.holding([job("cpu")], "the test", print):
        sweep = bench.start("framework=numpy", "device=cuda:all", "dry_run=true")
        assert "waiting for the test" in sweep.stderr.readline()
    assert "device=cuda" in sweep.communicate(timeout=200)[0]
