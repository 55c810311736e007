"""The last stage of a round of the user's code: more calls to check, and the outputs for the reference's process."""

from __future__ import annotations

from runner.core.nesting import leaves
from runner.worker.checking.recorder import OutputRecorder
from runner.worker.checking.replay import unseen_cost_s
from runner.worker.trial import Trial


def check_recorded(recorder: OutputRecorder, trial: Trial, shared_files: list[int]) -> None:
    request, report, backend = trial.request, trial.report, trial.backend
    if request.first:
        recorder.look_closely()
    recorder.check_inputs()
    if request.first and recorder.inputs:
        arrays = [*recorder.inputs.arrays, *filter(backend.is_array, leaves(trial.timer.output))]
        written_bytes = sum(array.nbytes for array in recorder.kept["first"].written)
        operation = recorder.operation
        operation.bytes = sum(map(backend.live.size_bytes, arrays)) + written_bytes + operation.held_bytes
        report.unseen_s = unseen_cost_s(recorder, report.notices)
    if request.first:
        report.notices += recorder.doubts()
    if request.checked_digests is None:
        return
    outputs = sorted({id(output): output for output in recorder.kept.values()}.values(), key=lambda output: output.call)
    outputs = outputs if request.records_later_calls else outputs[:1]
    report.digests = [output.digest() for output in outputs]
    if not set(report.digests) <= set(request.checked_digests):
        with open(shared_files[0], "r+b") as file:
            report.outputs = [output.save(file) for output in outputs]
