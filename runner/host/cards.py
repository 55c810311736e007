"""Finds which physical cards a process can see, without opening any.

A card gets the same name, such as its UUID, whatever index a process knows it by. Device locks go by that name.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path

from runner.host import machine

DEV, KFD = Path("/dev"), Path("/sys/class/kfd/kfd/topology/nodes")
UNLISTED = [str(index) for index in range(64)]  # if a driver lists no cards, their indices serve as names


def visible(kind: str, variables: Mapping[str, str]) -> list[str]:
    """Returns the cards in the order in which a process with these environment variables numbers them.

    Cards that Slurm or a container withholds are left out.
    """
    if kind == "npu":
        return _masked(_nodes("davinci"), variables.get("ASCEND_RT_VISIBLE_DEVICES"))
    if kind == "xpu":
        return _masked(_nodes("xpu"), variables.get("XPU_VISIBLE_DEVICES") or variables.get("ZE_AFFINITY_MASK"))
    if kind != "cuda":
        return UNLISTED
    if nvidia := _nvidia():
        return _masked(list(nvidia), variables.get("CUDA_VISIBLE_DEVICES"))
    # ROCm's runtime applies its mask first, and HIP then chooses among what is left.
    left = _masked(_amd(), variables.get("ROCR_VISIBLE_DEVICES"))
    return _masked(left, variables.get("HIP_VISIBLE_DEVICES") or variables.get("CUDA_VISIBLE_DEVICES"))


def candidates(kind: str, index: int, variables: Mapping[str, str]) -> list[str]:
    """Returns the card with that index, or every card that it may be.

    Among cards of different models that is not known, since CUDA puts the fastest first and NVML goes by their slots.
    """
    mask, found = variables.get("CUDA_VISIBLE_DEVICES") or "0", visible(kind, variables)[index : index + 1]
    by_speed = variables.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" and mask.strip()[:1].isdigit()
    return list(_nvidia()) if kind == "cuda" and by_speed and len(set(_nvidia().values())) > 1 else found


def are_listed(kind: str) -> bool:
    return visible(kind, {}) != UNLISTED


def _masked(cards: list[str], mask: str | None) -> list[str]:
    """Applies a variable such as CUDA_VISIBLE_DEVICES, whose entries are indices or the starts of UUIDs.

    An entry that matches no card, such as the UUID of a MIG instance, is used as the name itself.
    """
    cards = cards or UNLISTED
    if not mask:
        return cards
    found = []
    for entry in map(str.strip, mask.split(",")):
        if number := re.fullmatch(r"(\d+)(\.\d+)?", entry):  # 0.1 is a tile of Intel's card 0
            found += cards[int(number[1]) : int(number[1]) + 1]
        elif entry:
            found.append(next((card for card in cards if card.lower().startswith(entry.lower())), entry))
    return found


@functools.cache
def _nvidia() -> dict[str, str]:
    """Returns each card's model, by its UUID."""
    found = {}
    with contextlib.suppress(Exception):  # no module, or no driver
        import pynvml

        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with contextlib.suppress(pynvml.NVMLError):  # this process may not use the card
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                found[pynvml.nvmlDeviceGetUUID(handle)] = pynvml.nvmlDeviceGetName(handle)
        pynvml.nvmlShutdown()
    return found


def _amd() -> list[str]:
    found = []
    for node in sorted(KFD.glob("[0-9]*"), key=lambda path: int(path.name)):
        facts = dict(re.findall(r"(\w+) (\d+)", machine.read(node / "properties")))
        render = f"renderD{facts.get('drm_render_minor')}"
        if int(facts.get("simd_count", 0)) and _may_open(DEV / "dri" / render):
            unique = int(facts.get("unique_id", 0))
            found.append(f"GPU-{unique:016x}" if unique else render)
    return found


def _nodes(stem: str) -> list[str]:
    names = (path.name for path in DEV.glob(f"{stem}[0-9]*") if _may_open(path))
    return sorted(names, key=lambda name: (len(name), name))


def _may_open(path: Path) -> bool:
    return os.access(path, os.R_OK | os.W_OK)  # this also respects the devices that the control group allows
