"""Published architectures, in tiny versions with random weights. `make models` runs the real ones."""

import sys

import pytest
from test_manual import ROOT, run

pytest.importorskip("transformers")

PUBLISHED = ROOT / "benchmarks/published.py"
NAMES = ["minilm", "distilgpt2", "t5", "smollm2", "resnet18", "vit", "whisper"]


@pytest.fixture(autouse=True)
def no_hub(bench):
    bench.env["HF_HUB_OFFLINE"] = "1"


def test_each_architecture_is_checked_forward_and_in_training_and_has_its_flops(bench):
    names = f"workload.args.name: {','.join(NAMES)}"
    blocks = [
        [names],
        [names, "passes: train"],
        ["workload.args.name: minilm,t5,smollm2", "dtype: bfloat16"],
        ["workload.args.name: distilgpt2", "mode: compiled", "framework.compile.backend: eager"],
    ]
    bench.write("mine/suite/tiny.yaml", "blocks:" + "".join("\n- " + "\n  ".join(block) for block in blocks))
    options = [f"workload.module={PUBLISHED}:model", f"workload.inputs={PUBLISHED}:inputs", "workload.args.tiny=true"]
    results = bench.sweep(
        "--config-dir", "mine", "suite=tiny", "workload=module", *options, "framework=torch", "size=2"
    )
    assert len(results) == 18 and results[-1]["details"]["graphs"] >= 1
    for result in results:
        assert result["status"] == "ok" and result["checked"], (result["task"], result["warnings"])
    for forward, train in zip(results[:7], results[7:14], strict=True):
        assert 2 < train["metrics"]["flops"] / forward["metrics"]["flops"] < 3.5, train["task"]


def test_the_example_reads_and_generates_tokens(bench):
    save = "import published; published.model('smollm2', tiny=True).save_pretrained('tiny')"
    script = f'PYTHONPATH={PUBLISHED.parent} {sys.executable} -c "{save}"\n{ROOT}/examples/hub-model/run.sh tiny'
    assert run(bench, script).count(" tokens/s") == 3
    (generating,) = bench.export()
    assert generating["checked"]
    assert generating["metrics"]["items_per_s"] == pytest.approx(16 / generating["metrics"]["time_s"])
