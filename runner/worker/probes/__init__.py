"""Probes find out what else there is to know about a round, besides its time. To add one, see base.py."""

import importlib
import pkgutil

from runner.worker.probes.base import Probe

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

PROBES = Probe.__subclasses__()
