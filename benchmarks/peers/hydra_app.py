"""A plain Hydra app in one process: torch.utils.benchmark for 0.2 s a point, logged to MLflow.

python hydra_app.py -m +point=mm_256,pw_1024 [+device=cuda]
"""

from __future__ import annotations

import hydra
import mlflow
from omegaconf import DictConfig
from script import operation
from torch import get_num_threads
from torch.utils.benchmark import Timer


@hydra.main(version_base="1.3")
def main(config: DictConfig) -> None:
    workload, size = config.point.split("_")
    step = operation(workload, int(size), config.get("device", "cpu"))
    timer = Timer("step()", globals={"step": step}, num_threads=get_num_threads())
    measured = timer.blocked_autorange(min_run_time=0.2)
    with mlflow.start_run():
        mlflow.log_params({"workload": workload, "size": size})
        mlflow.log_metrics({"time_s": measured.median, "iqr_s": measured.iqr})


if __name__ == "__main__":
    mlflow.set_tracking_uri("sqlite:///plain.db")
    mlflow.set_experiment("plain")
    main()
