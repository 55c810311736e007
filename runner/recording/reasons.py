"""Says why time that is not in one of torch's own operators cannot be replayed."""

from __future__ import annotations

import re

COLLECTIVE = "it is a collective, which needs the other ranks. workload=collective measures those"
GRAPH = "a CUDA graph does not show its operators. Record with CUDA graphs switched off"
GENERATED = "it is a generated kernel, of torch.compile or Triton. Record in eager mode to get torch's operators"
CUSTOM = "it is a custom operator, whose code a suite cannot hold"
TRANSFER = "it is a copy between devices, or to or from the host. workload=copy measures those"
NO_OPERATOR = "they were launched before the trace began, or outside torch's operators"

_COLLECTIVE_KERNEL = re.compile(r"[nr]ccl(Dev)?Kernel|mscclKernel")
_COLLECTIVE_OPERATOR = re.compile(r"_?c10d|record_param_comms|(nccl|gloo|symm_mem):")
_GENERATED = re.compile(r"triton_|cpp_fused|Torch-Compiled Region|CompiledFunction|.*CompiledFxGraph")
# On the host, the time of these is the work of autograd, DDP and Dynamo between the operators.
_BOOKKEEPING = re.compile(
    r"autograd::|torch(::|\.)|profiler::|TorchDynamo|AOTDispatcher|Pregraph|Python(Subclass|DispatchMode)"
    r"|\w+Backward\w*\d$|detach_?$"
)


def of_kernel(name: str) -> tuple[str, str] | None:
    """Returns a short name and the reason, if the kernel cannot be replayed whichever operator launched it."""
    if _COLLECTIVE_KERNEL.search(name):
        return name.partition("(")[0], COLLECTIVE
    if transfer := re.match(r"Memcpy (HtoD|DtoH|PtoP)", name):
        return transfer[0], TRANSFER
    return (name, GENERATED) if _GENERATED.match(name) else None


def of_other_operator(name: str, is_kernel_time: bool) -> str | None:
    """Returns the reason for an event that is not an `aten` operator, or None if its time is no operator's."""
    if _COLLECTIVE_OPERATOR.match(name):
        return COLLECTIVE
    if _GENERATED.match(name):
        return GENERATED
    return None if _BOOKKEEPING.match(name) and not is_kernel_time else CUSTOM
