"""The messages between the parent and a worker.

The parent sends one `Request`, and the worker ends with one `Reply`. In between, a worker that runs in step with
others sends `Timed` once it has warmed up, and again after each `Step` that the parent sends, until it gets `Finish`.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from runner.core.notice import Notice
from runner.core.operation import Work
from runner.core.result import Round, Status
from runner.core.task import Job
from runner.recording.call_tree import CallTree
from runner.worker.timer import Block

if TYPE_CHECKING:  # a template reports a missing NumPy, so it must be able to import this file without one
    from runner.backends.group import Rendezvous
    from runner.check.arrays import ArrayFile, Chunked
    from runner.check.output import Output


@dataclass(frozen=True)
class Hints:
    """What a task's first round learnt, which saves its later rounds time."""

    caches: str | None = None  # the framework's compiled kernels, in base64
    warm_up_calls: int | None = None  # None leaves each round to find out how many it needs
    needs_new_values: bool = False  # it is quicker on values that it has seen, so it is timed on new ones in every call


@dataclass(frozen=True)
class Recording:
    """One call of the timed code. Its arrays are in the file that the two processes share."""

    output: Output
    call: int = 1  # how many calls the process had made, with this one
    seeded: bool = True  # the random generators were seeded just before the call
    is_on_new_values: bool = False  # its inputs were drawn from another seed than the task's
    inputs: list[Chunked] = field(default_factory=list)
    plain_inputs: str = ""  # the numbers and strings among its arguments

    def read_from(self, file: ArrayFile) -> Recording:
        return replace(self, output=self.output.mapped(file.adopt), inputs=list(map(file.adopt, self.inputs)))


@dataclass
class Request:
    job: Job
    directory: str = ""  # Hydra's folder for the job
    copies: dict[str, str] = field(default_factory=dict)  # where the sweep keeps its copy of each of the user's files
    stay_alive: bool = False  # after its reply, the worker waits for another task's request


class ListDevices(Request):
    """Asks for `Devices`."""


class TimeOneCall(Request):
    """Asks whether the task fits in memory and about how long a call takes. The answer is a `RoughTime`."""


@dataclass
class RunRound(Request):
    """Asks for one round of the task. The answer is a `RoundReport`."""

    first: bool = False  # a task's first round also describes the machine, counts the work and checks the output
    number: int = 1  # of the round, for the progress line
    hints: Hints = Hints()
    # If this is not None, the worker records the outputs of the user's code. It leaves out those with these digests.
    checked_digests: list[str] | None = None
    records_later_calls: bool = True  # and not only the first
    layout: str | None = None  # under check=thorough, how the inputs are to lie in memory: "strided" or "offset"
    for_recording: bool = False  # its profile is for `record`: see probes/profile.py
    # The rest is for a worker that runs in step with others.
    in_step: bool = False
    rank: int = 0
    rendezvous: Rendezvous | None = None  # where the ranks of a collective connect to each other
    core: int | None = None  # the core to move to before each step
    processes_on_device: int = 1  # how many of our workers use the device, so that they are not taken for strangers
    times_device: bool = False  # the device's own time is sampled after every step


@dataclass
class CheckOutputs(Request):
    """Asks for outputs that another worker recorded to be compared with a reference. The answer is a `CheckReport`."""

    recordings: list[Recording] = field(default_factory=list)
    first: bool = False  # also count the FLOPs, and make the checks that are needed only once
    may_use_float64: bool = True
    is_side: bool = False  # the reference is the job's own function, which is side A of an `ab`
    tolerance: float | None = None
    modes_differ: bool = False  # one side is compiled and the other is not


@dataclass
class RebuildOperators(Request):
    """Asks for the operators of a trace as the blocks of a suite. The answer is `recording.outermost.Operators`."""

    tree: CallTree = field(default_factory=lambda: CallTree([]))
    portable: bool = False


@dataclass
class Finish:
    """Tells a worker that no more steps follow. During a round of `measure.duration`, it ends that round early."""


@dataclass
class Timed:
    """The blocks of the last step, or the last block of the warm-up."""

    blocks: list[Block]
    findings: dict[str, Any]  # the operation's own, such as the mismatches of a stress test
    queues: bool  # the framework's calls return before the device has done the work


@dataclass
class Progress:
    """News from the middle of a step or of a long round. It needs no answer."""

    findings: dict[str, Any]
    left_s: float | None = None


@dataclass
class Doing:
    """Says what the worker is about to do, for the progress line. It needs no answer."""

    activity: str


@dataclass
class Devices:
    counts: dict[str, int]  # by the kind of device
    best: str
    remedies: dict[str, str]  # for each kind, what to do if there is none


@dataclass
class RoughTime:
    time_s: float
    hardware: str | None


@dataclass
class RoundReport:
    """All that a round found out. It is filled in stage by stage, so a round that ends badly has only some of it."""

    round: Round = field(default_factory=lambda: Round([]))  # the samples and readings, which are stored as they are
    metrics: dict[str, float] = field(default_factory=dict)  # the result gets each one's median over the rounds
    details: dict[str, Any] = field(default_factory=dict)  # the result gets those of the first round
    notices: list[Notice] = field(default_factory=list)
    work: Work = field(default_factory=Work)
    environment: dict[str, Any] = field(default_factory=dict)
    cache_bytes: int = 0  # the size of the device's last-level cache
    queues: bool = False  # the framework's calls return before the device has done the work
    checked: bool = False
    imported: dict[str, str] = field(default_factory=dict)  # the hash of each of the user's files that was run
    trace: str | None = None  # the profiler's, in Chrome's format
    hints: Hints = Hints()
    digests: list[str] = field(default_factory=list)  # of the recorded outputs
    recordings: list[Recording] = field(default_factory=list)  # the outputs themselves, if any of them is new
    lost_peer: bool = False  # this rank failed only because another one did


@dataclass
class CheckReport:
    error: float | None = None  # the largest. It is None if nothing could be compared
    wrong: str = ""  # what is wrong with an output, if anything
    unproven: str = ""  # why the outputs do not count as checked, if they do not
    notices: list[Notice] = field(default_factory=list)
    own: Recording | None = None  # with `wrong`: the reference's own first call, for another process to check
    flops: int | None = None  # as `Work.counted_flops`
    reference_kind: str = "pure"  # see `ReferenceRunner.kind`
    reference_time_s: float = 0.0


@dataclass
class Reply:
    answer: Any = None  # each request says what its answer is
    status: Status = "ok"
    reason: str = ""
    traceback: str = ""
    stays_alive: bool = False


@dataclass
class Started:
    """The template sends this on a worker's channel when it has started the worker."""

    pid: int


@dataclass
class Exited:
    """The template sends this on a worker's channel when the worker has ended."""

    code: int
