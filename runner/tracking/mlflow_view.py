"""How MLflow's UI is told what to show. These formats are its own and undocumented; tests/test_ui.py guards them."""

from __future__ import annotations

import json

from runner.core.metrics import RATES

_KEY = "tensorbench"
_COLUMNS = [
    *(f"params.`{name}`" for name in ("workload", "framework")),
    *(f"metrics.`{name}`" for name in ("size", "time_s", *RATES)),
    *(f"tags.`{name}`" for name in ("missed", "status", "sweep")),
]

# Without this the UI takes a new experiment for a GenAI one, whose pages have no runs table.
KIND_TAG = {"mlflow.experimentKind": "custom_model_development"}

VIEW_TAG = f"mlflow.sharedViewState.{_KEY}"
VIEW = json.dumps(
    {
        "selectedColumns": _COLUMNS,
        "columnOrder": _COLUMNS,
        # A time cut short would lose its exponent.
        "columnWidths": {"metrics.`time_s`": 190, "tags.`status`": 80, "tags.`sweep`": 180},
        "runsHiddenMode": "SHOW_ALL",  # or the charts have only the first ten runs
        "compareRunSections": [{"uuid": _KEY, "name": "Rate against size", "display": True, "isReordered": True}],
        "compareRunCharts": [
            {
                "uuid": f"{_KEY}-{metric}",
                "type": "SCATTER",
                "metricSectionId": _KEY,
                "xaxis": {"type": "METRIC", "key": "size"},
                "yaxis": {"type": "METRIC", "key": metric},
                "runsCountToCompare": 100,
                "deleted": False,
                "isGenerated": False,
            }
            for metric in RATES
        ],
    }
)

# A browser's first visit would open an assistant over a quarter of the page, and show each run among the GenAI pages.
FIRST_VISIT_SCRIPT = """<script>
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
</script>"""


def runs_page(experiment_id: str, with_view: bool) -> str:
    page = f"#/experiments/{experiment_id}/runs?workflowType=machine_learning"
    return f"{page}&viewStateShareKey={_KEY}" if with_view else page


def artifact_page(experiment_id: str, run_id: str, name: str) -> str:
    return f"#/experiments/{experiment_id}/runs/{run_id}/artifacts/{name}?workflowType=machine_learning"
