"""Wraps every call into Hydra or OmegaConf, to bound the work on interpolations and to reword their errors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import yaml
from hydra.errors import HydraException
from omegaconf.base import Container
from omegaconf.errors import OmegaConfBaseException

from runner.core.errors import UsageError

MAX_INTERPOLATIONS = 1500
MAX_LENGTH = 2**20  # of all their values together; an item of a list or mapping counts as 50 characters

_ERRORS = (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, ValueError, AssertionError, RecursionError)


class _LimitExceeded(BaseException):
    """Is not an Exception, because OmegaConf would wrap that again at each level, or take it for a missing value."""


@contextlib.contextmanager
def as_usage_errors() -> Iterator[None]:
    """Turns the libraries' errors into UsageError, and refuses interpolations that expand without end.

    OmegaConf resolves an interpolation again wherever it is used, so a few nested lines can take hours or fill the
    memory. It has no limit and no hook, so one of its methods is replaced for the length of the block. A check of the
    config beforehand would come too late, since Hydra resolves keys such as `hydra.job.name` while it composes. A time
    limit would not bound the memory: long strings grow by hundreds of megabytes a second.
    """
    resolve, count, length = Container.resolve_parse_tree, 0, 0

    def counted(self: Container, parse_tree: Any, *arguments: Any, **options: Any) -> Any:
        nonlocal count, length
        count += (text := parse_tree.getText()).count("${")
        if count > MAX_INTERPOLATIONS or length > MAX_LENGTH:
            raise _LimitExceeded(text.removesuffix("<EOF>")[:60])
        value = resolve(self, parse_tree, *arguments, **options)
        length += 50 * len(value) if isinstance(value, Container) else len(str(value))  # type: ignore[arg-type]
        return value

    Container.resolve_parse_tree = counted  # type: ignore[method-assign]
    try:
        yield
    except _LimitExceeded as where:
        problem = f"the interpolations around {where} expand too far, beyond {MAX_INTERPOLATIONS:,} uses or 1 MiB."
        raise UsageError(f"{problem} Nest fewer of them.") from None
    except _ERRORS as error:
        text = str(error).split("Config search path:")[0].split("full_key:")[0]
        cause = f" ({str(error.__cause__).splitlines()[0]})" if error.__cause__ and str(error.__cause__) else ""
        if "BasicLauncherConf" in cause:
            text, cause = "hydra.launcher.* is for a launcher. Add one, such as hydra/launcher=submitit_slurm.", ""
        raise UsageError(" ".join(f"{text}{cause}".split())[:1000]) from None
    finally:
        Container.resolve_parse_tree = resolve  # type: ignore[method-assign]
