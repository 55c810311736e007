"""`suite=llm`."""

import json
import re

import pytest

from runner.core.units import figure

TINY = {"model_type": "llama", "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3}
TINY |= {"num_attention_heads": 4, "vocab_size": 100}


@pytest.fixture
def listed(cli):
    def by_label(*args):
        status, stdout, stderr = cli("suite=llm", *args, "dry_run=true", "--format", "json")
        assert status == 0, stderr
        return {each["label"]: each for each in json.loads(stdout)}

    return by_label


def shape(result, *options):
    return result["task"]["size"], *(result["task"]["options"][name] for name in options)


@pytest.mark.parametrize(
    ("name", "billions"), [("qwen2.5-0.5b", 0.63), ("llama3-8b", 8.03), ("LLaMA3-70B", 70.55), ("mistral-7b", 7.24)]
)
def test_a_built_in_models_operators_add_up_to_its_parameters(listed, name, billions):
    """Qwen's are published as 0.49, since its head and its embedding are one matrix."""
    parts = [
        (each["task"], part) for each in listed(f"llm={name}", "llm.phase=decode").values() for part in each["parts"]
    ]
    sides = {"mm": "k", "embedding": "vocab"}
    weights = sum(
        t["size"] * t["options"][sides[t["workload"]]] * p["times"] for t, p in parts if t["workload"] in sides
    )
    assert round(weights / 1e9, 2) == billions


def test_prefill_and_decode_get_their_shapes_and_equal_ones_run_once(listed):
    tasks = listed("llm.tokens=64", "llm=llama3-8b", "llm.batch=4", "llm.context=100")
    assert len(tasks) == 18
    assert shape(tasks["prefill q_proj, o_proj"], "m", "k", "layout") == (4096, 64, 4096, "nt")
    assert shape(tasks["decode k_proj, v_proj"], "m", "k") == (1024, 4, 4096)
    assert shape(tasks["prefill attention"], "batch", "kv_len", "kv_heads", "causal") == (64, 1, 64, 8, True)
    assert shape(tasks["decode attention"], "batch", "kv_len", "head_dim") == (1, 4, 100, 128)
    assert [tasks[f"{phase} norm"]["task"]["cache"] for phase in ("prefill", "decode")] == ["hot", "cold"]
    assert shape(listed("llm.logits=last")["prefill lm_head"], "m") == (151936, 1)
    swept = listed("llm.tokens=8,16", "workload=swiglu")
    assert list(swept) == ["prefill tokens=8 swiglu", "prefill tokens=16 swiglu", "decode swiglu"]


def test_files_are_read_as_they_come(bench, listed):
    def attention(config, encoding="utf-8"):
        bench.write(
            f"{(name := f'model {len(list(bench.path.iterdir()))}')}/config.json", json.dumps(config).encode(encoding)
        )
        return shape(listed(f"llm={name}")["decode attention"], "heads", "kv_heads", "head_dim")[1:]

    assert attention(TINY, "utf-8-sig") == attention({**TINY, "head_dim": None, "sliding_window": None}) == (4, 4, 8)
    assert attention({"model_type": "mistral3", "text_config": {**TINY, "head_dim": 16}}, "utf-16") == (4, 4, 16)
    assert attention({"model_type": "llava", "text_config": {"model_type": "mistral"}}) == (32, 8, 128)
    bench.write("qwen3.json", json.dumps({**TINY, "model_type": "qwen3", "num_key_value_heads": 2}))
    assert shape(listed("llm=qwen3.json", "llm.tokens=5")["prefill k_norm"], "rows") == (8, 10)


@pytest.mark.parametrize(
    ("change", "args", "words"),
    [
        ({"model_type": "mixtral", "num_local_experts": 8}, [], "mixtral is a mixture of experts"),
        ({"text_config": {"model_type": "gemma3_text", "hidden_activation": "gelu"}}, [], "gemma3 is a model whose"),
        ({"model_type": "mamba", "architectures": ["MambaForCausalLM"]}, [], "MambaForCausalLM (mamba) is not known"),
        ({"sliding_window": 1024}, [], "llm.context to at most"),
        ({"vocab_size": None}, [], "no vocab_size"),
        ({"num_key_value_heads": 3}, [], "must divide"),
        ({}, ["size=64"], "takes size from the model"),
        ({}, ["llm.token=4"], "Did you mean llm.tokens?"),
        ({}, ["llm.batch=0"], "at least 1"),
        ({}, ["llm=llama-8b"], "Did you mean llama3-8b?"),
        ({}, ["suite=quick"], "llm is for suite=llm"),
    ],
)
def test_what_it_does_not_describe_is_refused_by_name(bench, cli, change, args, words):
    bench.write("config.json", json.dumps(TINY | change))
    status, _, stderr = cli("suite=llm", "llm=config.json", *args)
    assert status == 2 and words in stderr, stderr


def test_the_estimate_is_the_sum_of_the_operators_and_is_withheld_if_one_is_missing(bench):
    bench.write("config.json", json.dumps(TINY))
    args = ["suite=llm", "llm=config.json", "llm.tokens=8", "framework=numpy", "llm.phase=prefill"]
    results = bench.sweep(*args)
    times = {part["operator"]: part["times"] * each["metrics"]["time_s"] for each in results for part in each["parts"]}
    assert len(times) == 12 and len(results) == 8
    assert f"an estimated {figure(8 / sum(times.values()))} tokens/s" in " ".join(bench.last.stdout.split())
    assert re.search(r"q_proj, k_proj, v_proj, o_proj +12 ", bench.last.stdout)
    assert "an estimated" in bench.run("export", "--format", "markdown").stdout
    bench.sweep(*args, "workload=rmsnorm")
    assert "no estimate, since 11 of its 12" in " ".join(bench.last.stdout.split())
