"""Does a function's time hold for values that it has never seen? A pass of its own, after the timing.

Refilling the inputs moves a time by itself, so each call on new values has a control: the same refill, with values that
the function has just seen. The outputs go to the judge, which is how a result that was merely kept is found.
"""

from __future__ import annotations

import time
from dataclasses import replace
from statistics import median, quantiles

import numpy as np

from runner.check.compare import identical
from runner.core.errors import WrongOutput
from runner.core.notice import Notice
from runner.worker.checking.recorder import OutputRecorder
from runner.workloads.user.inputs import Inputs

DRAWS = (3, 7, 21)  # the least, the usual, and the most while a difference is in doubt
BUDGET_S = 0.5
JUDGED = 3
SETTLING_CALLS, SETTLING_S = 100, 0.01  # at most, for a function to be as used to its values as it was when timed
SLOWER = 1.1  # than the control, between their quartiles
FAR_SLOWER = 3  # than a call with no refill, which a refill alone does not explain


def unseen_cost_s(recorder: OutputRecorder, notices: list[Notice]) -> float:
    """What a call on new values takes beyond the time that was measured; 0 unless that is clear."""
    inputs, timer = recorder.inputs, recorder.timer
    assert inputs is not None
    timer.after_block = lambda block: None
    began, own = time.perf_counter(), recorder.fingerprints
    settling = max(1, min(SETTLING_CALLS, int(SETTLING_S / max(timer.block(1).timed_s, 1e-9))))
    fresh, control, steady = list[float](), list[float](), list[float]()

    def refilled(values: list[object], times: list[float]) -> None:
        timer.block(1)  # brings the caches back after whatever came before
        inputs.refill(values)
        recorder.operation.seed()
        times.append(timer.block(1).timed_s)

    for draw in range(1, DRAWS[2] + 1):
        if (values := inputs.draw(draw)) is None:
            message = "`inputs` gives other shapes for another seed, so a replayed result was not checked for."
            notices.append(Notice("replay_unchecked", message))
            return 0.0
        recorder.operation.seed()
        timer.block(settling)
        steady.append(timer.block(1).timed_s)  # in turns with the others, so that a busy spell slows all alike
        refilled(values, fresh)
        output = recorder.read(draw=draw).copied()  # at once: work that was left running is not in it
        recorder.fingerprints = inputs.fingerprints()
        if not identical(output.arrays, recorder.read().arrays):
            raise WrongOutput("its output was still being written after it had returned and the device was waited for")
        inputs.refill(values)
        recorder.check_inputs()  # those that it left are the ones that it was given
        if draw == 1 and recorder.fingerprints == own:
            message = "`inputs` ignores the seed, so a replayed result was not checked for."
            notices.append(Notice("replay_unchecked", message, "Draw random values."))
            return 0.0
        if draw == 1 and (fixed := _fixed(inputs, own, recorder.fingerprints)):
            message = "input {position} ignores the seed, so work on it that is kept was not checked for."
            notices.append(Notice.of("replay_unchecked", message, position=fixed[0]))
        if recorder.judged and draw <= JUDGED:
            given = [np.array(each) for each in inputs.read()] if recorder.given else []
            recorder.kept[f"draw {draw}"] = replace(output, inputs=recorder.fingerprints, given=given)
        refilled(values, control)
        recorder.read().copied()
        recorder.check_inputs()
        spent = (time.perf_counter() - began) / BUDGET_S
        in_doubt = median(fresh) > min(SLOWER * median(control), FAR_SLOWER * median(steady))
        if draw >= DRAWS[0] and (spent > 8 if in_doubt else spent > 1 or draw >= DRAWS[1]):
            break
    low = quantiles(fresh, method="inclusive")[0]
    if low > FAR_SLOWER * median(steady) + 1e-4:
        usual_s = min(median(control), median(steady))
    elif low > SLOWER * quantiles(control, method="inclusive")[2]:
        usual_s = median(control)
    else:
        return 0.0
    message = (
        "it takes {new_s:duration} on values that it has never seen, and {usual_s:duration} on the same ones again. "
        "Its time includes the difference."
    )
    notices.append(Notice.of("slower_on_new_values", message, new_s=median(fresh), usual_s=usual_s))
    return median(fresh) - usual_s


def _fixed(inputs: Inputs, old: list[str], new: list[str]) -> list[int]:
    """The positions of the floats that another seed left as they were. Masks, indices and buffers usually are."""
    floats = [n for n, dtype in enumerate(inputs.dtypes) if "float" in dtype and n not in inputs.writable]
    return [inputs.positions[n] for n in floats if old[n] == new[n]]
