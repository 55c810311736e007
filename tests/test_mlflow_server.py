"""A real `mlflow server`, reached through a relay that can hang, crawl or die at a chosen request."""

import contextlib
import http.client
import http.server
import socket
import threading
from urllib.parse import urlsplit

import pytest
from conftest import BRIEF
from mlflow_support import client, fetch, make_sweep, mirror, mlflow_command, runs

from runner.tracking.address import Tracking
from runner.tracking.mirror import Mirror


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    with mlflow_command("server", directory, directory / "server.db") as address:
        yield address


@contextlib.contextmanager
def relay(server, passes, refusal=None):
    """An address for the server. `passes(path)` is asked about each request, and may take its time. It may return
    a status to answer with. If that is negative, the server handles the request and its JSON gets that status.
    `refusal` replaces that JSON."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not (verdict := passes(self.path)):
                return
            if verdict > 1:
                return self.send_error(verdict)
            with contextlib.closing(http.client.HTTPConnection(urlsplit(server).netloc)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                self.send_response_only(-verdict if verdict < 0 else response.status)
                self.end_headers()
                self.wfile.write(refusal if refusal and verdict < 0 else response.read())

        do_GET = do_POST = do_PUT = forward

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()


@pytest.fixture
def down():
    """The host and port of a server that refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


def follow_sweep(folder, tracking, request_s=60):
    """Makes a sweep's calls, and returns the warnings."""
    warnings = []
    opened = Mirror(folder, tracking, warnings.append, request_s)
    opened.wait()
    for each in folder.results():
        opened.send([each])
    opened.close()
    return warnings


def test_sync_sends_a_sweep_to_another_store_once(bench, server):
    make_sweep(bench.outputs)
    first = bench.run("sync", f"tracking.uri={server}", "tracking.experiment='by hand'")
    assert "Sent 2 runs" in first.stderr and server in first.stderr and first.stdout == ""
    assert "Sent 0 runs" in bench.run("sync", "sweep", "--tracking-uri", server, "--experiment", "by hand").stderr
    small, _ = runs(server, "by hand")
    assert small.data.metrics["gflops"] == 8
    assert "<html" in fetch(f"{server}/get-artifact?run_uuid={small.info.run_id}&path=report.html")
    assert [path.name for path in bench.outputs.iterdir()] == ["sweep"]


@pytest.mark.parametrize("last_request", ["runs/create", "config.yaml", "runs/log-batch", "runs/update", "report.html"])
def test_a_server_that_dies_midway_is_caught_up_with_later(tmp_path, server, last_request):
    folder, seen = make_sweep(tmp_path), []

    def alive(path):
        seen.append(path)
        return not any(each.endswith(last_request) for each in seen[:-1]) and not path.endswith("report.html")

    with relay(server, alive) as address:
        [warning] = follow_sweep(folder, Tracking(address, last_request))
    assert f"tensorbench sync {folder.path}" in warning
    assert mirror(folder, Tracking(server, last_request)) == []
    found = runs(server, last_request)
    assert [(run.info.status, run.data.metrics["size"]) for run in found] == [("FINISHED", 64), ("FINISHED", 128)]
    assert len(client(server).get_metric_history(found[0].info.run_id, "sample_s")) == 3
    names = [each.path for run in found for each in client(server).list_artifacts(run.info.run_id)]
    assert (names.count("config.yaml"), names.count("report.html")) == (2, 1)


@pytest.mark.parametrize(("stalls_at", "stall_s"), [("config.yaml", 60), ("", 3)], ids=["hangs", "crawls"])
def test_a_server_that_stalls_is_given_up_on(tmp_path, server, stalls_at, stall_s):
    over = threading.Event()
    with relay(server, lambda path: not (path.endswith(stalls_at) and over.wait(stall_s))) as address:
        [warning] = follow_sweep(make_sweep(tmp_path), Tracking(address, f"stalls {stall_s}"), request_s=1)
        over.set()
    assert "does not answer" in warning


@pytest.mark.parametrize("status", [429, 502, -502, -503])
def test_a_busy_server_is_asked_again_and_no_run_is_doubled(tmp_path, server, status):
    refusals = {"experiments/create": 1, "runs/create": 2, "runs/log-batch": 1, "config.yaml": 1, "runs/update": 1}

    def answer(path):
        name = next((name for name, left in refusals.items() if left and path.endswith(name)), None)
        refusals.update({name: refusals[name] - 1} if name else {})
        return status if name else True

    with relay(server, answer) as address:
        assert follow_sweep(make_sweep(tmp_path), Tracking(address, f"busy {status}")) == []
    assert [run.info.status for run in runs(server, f"busy {status}")] == ["FINISHED"] * 2
    assert not any(refusals.values())


@pytest.mark.parametrize(("body", "requests"), [(b'{"error_code": "PERMISSION_DENIED"}', 1), (b"{}", 6)])
def test_a_refusal_in_json_is_not_retried_or_only_briefly_if_it_has_no_code(tmp_path, server, body, requests):
    paths = []

    def answer(path):
        paths.append(path.rpartition("/")[2])
        return -403 if path.endswith("runs/log-batch") else True

    with relay(server, answer, body) as address:
        [warning] = follow_sweep(make_sweep(tmp_path), Tracking(address, f"forbidden {requests}"))
    assert paths.count("log-batch") == requests and "tensorbench sync" in warning


def test_a_server_that_stays_busy_is_given_up_on(tmp_path, server):
    with relay(server, lambda path: 429) as address:
        [warning] = follow_sweep(make_sweep(tmp_path), Tracking(address, "busy"), request_s=0.1)
    assert "429" in warning and "tensorbench sync" in warning


def test_a_deleted_experiment_on_a_server_gives_up_its_name(tmp_path, server):
    old = client(server).create_experiment("deleted")
    client(server).delete_experiment(old)
    assert mirror(make_sweep(tmp_path), Tracking(server, "deleted")) == []
    assert len(runs(server, "deleted")) == 2
    assert client(server).get_experiment(old).lifecycle_stage == "deleted"


@pytest.mark.parametrize(
    "address",
    ["http://ann:hunter2@{}", "http://ann:hun@ter2@{}", "http://{}/?token=hunter2", "http://ann:hunter2/x@{}"],
)
def test_a_server_that_is_down_is_one_warning_without_the_password(tmp_path, down, address):
    [warning] = follow_sweep(make_sweep(tmp_path), Tracking(address.format(down), "tensorbench"))
    assert down in warning and "ter2" not in warning


@pytest.mark.console_script  # MLflow must print nothing while it is imported either.
def test_a_server_that_is_down_fails_sync_but_not_the_sweep(bench, down):
    address = f"tracking.uri=http://ann:hunter2@{down}"
    sweep = bench.run("framework=numpy", "size=8", address, *BRIEF)
    assert sweep.stderr.count("tensorbench sync") == 1
    [line] = bench.run("sync", address, status=1).stderr.splitlines()
    assert "Connection refused" in line
    stored = "".join(path.read_text() for path in bench.outputs.rglob("*") if path.is_file())
    assert "hunter2" not in sweep.stdout + sweep.stderr + line + stored


def test_ui_prints_the_address_of_the_server_that_has_the_latest_sweep(bench, server):
    folder = make_sweep(bench.outputs, tracking_uri=server, tracking_experiment="remote")
    mirror(folder, Tracking(server, "remote"))
    number = client(server).get_experiment_by_name("remote").experiment_id
    assert bench.run("ui").stdout.startswith(f"{server}/#/experiments/{number}/runs?")


def test_ui_needs_no_password_to_point_to_a_server(bench, down):
    make_sweep(bench.outputs, tracking_uri=f"http://***@{down}")
    assert bench.run("ui").stdout == f"http://{down}\n"
