"""A Hydra app whose job does nothing: python empty_app.py -m '+size=range(1,1001)'."""

from __future__ import annotations

import hydra
from omegaconf import DictConfig


@hydra.main(version_base="1.3")
def main(config: DictConfig) -> None:
    pass


if __name__ == "__main__":
    main()
