"""How MLflow's UI is told what to show. These formats are its own and undocumented; tests/test_ui.py guards them."""

from __future__ import annotations

import json

_KEY = "tensorbench"
_RATES = {"gflops": "GFLOP/s", "gbps": "GB/s", "iters_per_s": "Iterations/s"}
_COLUMNS = {
    "metrics": ("size", "time_s", *_RATES),
    "params": ("workload", "framework", "device", "dtype"),
    "tags": ("sweep", "status", "missed"),
}

# Without this the UI takes a new experiment for a GenAI one, whose pages have no runs table.
KIND_TAG = {"mlflow.experimentKind": "custom_model_development"}

VIEW_TAG = f"mlflow.sharedViewState.{_KEY}"
VIEW = json.dumps(
    {
        "selectedColumns": [f"{kind}.`{name}`" for kind, names in _COLUMNS.items() for name in names],
        "compareRunSections": [{"uuid": _KEY, "name": "Rate against size", "display": True, "isReordered": True}],
        "compareRunCharts": [
            {
                "uuid": f"{_KEY}-{metric}",
                "type": "SCATTER",
                "metricSectionId": _KEY,
                "displayName": f"{unit} against size",
                "xaxis": {"type": "METRIC", "key": "size"},
                "yaxis": {"type": "METRIC", "key": metric},
                "runsCountToCompare": 100,
                "deleted": False,
                "isGenerated": False,
            }
            for metric, unit in _RATES.items()
        ],
    }
)


def runs_page(experiment_id: str, with_view: bool) -> str:
    page = f"#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    return f"{page}&viewStateShareKey={_KEY}" if with_view else page


def artifact_page(experiment_id: str, run_id: str, name: str) -> str:
    return f"#/experiments/{experiment_id}/runs/{run_id}/artifacts/{name}"
