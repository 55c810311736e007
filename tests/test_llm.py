"""`suite=llm`."""

import http.server
import json
import re
import threading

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
        ({"layer_types": ["full_attention", "linear_attention"] * 2}, [], "layers of the type linear_attention"),
        ({"layer_types": ["full_attention"]}, [], "not a list of num_hidden_layers=3"),
        ({}, ["llm=models/config.json"], "no path of a config.json"),
        ({}, ["llm=./models/llama"], "no path of a config.json"),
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


def attention_calls(tasks):
    """Maps the phase, the keys and the window of each attention task to how many layers it stands for."""
    return {
        (label.split()[0], task["task"]["options"]["kv_len"], task["task"]["options"].get("window")): part["times"]
        for label, task in tasks.items()
        for part in task["parts"]
        if task["task"]["workload"] == "attention"
    }


def test_a_sliding_window_is_attended_to(bench, listed):
    bench.write("config.json", json.dumps(TINY | {"model_type": "phi3", "sliding_window": 2047}))
    assert attention_calls(listed("llm=config.json")) == {("prefill", 512, None): 3, ("decode", 2047, None): 3}
    assert attention_calls(listed("llm=config.json", "llm.tokens=2048", "llm.context=100")) == {
        ("prefill", 2048, 2047): 3,
        ("decode", 100, None): 3,
    }


SLIDING = {"use_sliding_window": True, "sliding_window": 16}


@pytest.mark.parametrize(
    ("change", "sliding"),
    [
        ({"model_type": "qwen2", **SLIDING, "max_window_layers": 3}, 0),
        ({"model_type": "qwen2", **SLIDING, "max_window_layers": 1}, 2),
        ({"model_type": "qwen3", **SLIDING, "max_window_layers": 0}, 3),
        ({"model_type": "qwen2", **SLIDING}, 0),
        ({"model_type": "qwen2", "sliding_window": 16, "max_window_layers": 1}, 0),
        ({"model_type": "smollm3", **SLIDING, "no_rope_layers": [1, 0, 1]}, 1),
        ({"model_type": "ministral", **SLIDING, "layer_types": ["sliding_attention", *["full_attention"] * 2]}, 1),
        ({"model_type": "mistral", "sliding_window": None}, 0),
    ],
)
def test_only_the_layers_that_slide_get_the_window(bench, listed, change, sliding):
    bench.write("config.json", json.dumps(TINY | change))
    expected = {("decode", 2048, None): 3 - sliding, ("decode", 16, None): sliding}
    calls = attention_calls(listed("llm=config.json", "llm.phase=decode"))
    assert calls == {task: layers for task, layers in expected.items() if layers}


def test_a_quantised_model_is_said_to_be_sized_as_dense(bench, cli):
    bench.write("config.json", json.dumps(TINY | {"quantization_config": {"quant_method": "awq", "bits": 4}}))
    args = ["suite=llm", "llm=config.json", "llm.tokens=8", "framework=numpy", "llm.phase=prefill", "workload=swiglu"]
    assert cli(*args, "dry_run=true")[2].count("has 4-bit awq weights, but suite=llm sizes it as dense") == 1
    bench.sweep(*args)
    assert "sized as dense, not as 4-bit awq" in " ".join(bench.last.stdout.split())


@pytest.fixture
def hub(tmp_path):
    """Serves one model's config as the hub does. Yields the variables that lead there, and the paths asked for."""
    pytest.importorskip("huggingface_hub")
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_response(200 if self.path == "/someone/tiny/resolve/main/config.json" else 404)
            for name, value in {"ETag": "a1", "X-Repo-Commit": "c" * 40, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    body = json.dumps(TINY).encode()
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hf"), "NO_PROXY": "127.0.0.1"}, asked
        server.shutdown()


def test_a_hub_name_is_downloaded_and_then_works_offline(bench, hub):
    env, asked = hub

    def run(name, status=0, offline="0"):
        args = ["suite=llm", f"llm={name}", "workload=swiglu", "framework=numpy", "device=cpu", "dry_run=true"]
        return bench.run(*args, status=status, env={**env, "HF_HUB_OFFLINE": offline})

    assert "size=48" in run("someone/tiny").stdout
    assert "(HTTP 404). Check the name" in run("someone/tinny", status=2).stderr
    asked.clear()
    assert "size=48" in run("hf://someone/tiny", offline="1").stdout
    bench.write("models/tiny/config.json", json.dumps(TINY))
    assert "the folder models has no tinny" in run("models/tinny", status=2).stderr
    assert asked == []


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
