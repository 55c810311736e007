"""Sizes, and the round trip of tasks and results."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.config.values.sizes import parse_size
from runner.core.errors import UsageError
from runner.core.metrics import METRICS
from runner.core.redaction import redact
from runner.core.result import Result, Round
from runner.core.task import Job, Task, from_fields


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("1_024", "count", 1024),
        ("1e6", "count", 10**6),
        ("1.5gb", "bytes", 3 * 2**29),
        ("64MiB", "elements", 2**24),
        ("2 MB", "bytes", 2**21),
        ("512x512x1000", "elements", 512 * 512 * 1000),
        ("512 × 512", "bytes", 2**20),
        ("Small", "bytes", 1024),
    ],
)
def test_sizes(text, unit, expected):
    assert parse_size(text, unit, 4, {"small": "1KB"}) == expected


@given(st.integers(1, 10**6), st.sampled_from([("KB", 1), ("mib", 2), (" Gb", 3)]), st.sampled_from([2, 4, 8]))
def test_an_amount_is_the_same_in_bytes_and_in_elements(number, unit, item_bytes):
    text, expected = f"{number}{unit[0]}", number * 1024 ** unit[1]
    assert (
        parse_size(text, "bytes", item_bytes, {})
        == expected
        == item_bytes * parse_size(text, "elements", item_bytes, {})
    )


@given(
    st.text("0123456789.e-+_x kmgbiKB", max_size=9) | st.text(max_size=5),
    st.sampled_from(["count", "bytes", "elements"]),
)
def test_any_text_is_a_positive_size_or_a_usage_error(text, unit):
    with contextlib.suppress(UsageError):
        size = parse_size(text, unit, 4, {})
        assert type(size) is int and size >= 1


finite = st.floats(allow_nan=False, allow_infinity=False)
plain = st.dictionaries(st.text(), st.none() | st.booleans() | st.integers() | finite | st.text(), max_size=3)
tasks = st.builds(
    Task, options=plain, env=st.dictionaries(st.text(), st.text(), max_size=2), python=st.none() | st.text()
)
rounds = st.builds(Round, samples_s=st.lists(finite, max_size=4))
metrics = st.dictionaries(st.sampled_from(list(METRICS)), finite, max_size=4)


def through_json(value):
    return type(value).from_json(json.loads(json.dumps(value.to_json(), sort_keys=True)))


@given(tasks, st.lists(st.text(), max_size=2))
def test_a_task_and_its_job_survive_json(task, files):
    job = Job(task, "a.B", "c.D", files=tuple(files))
    assert through_json(job) == job and from_fields(Task, json.loads(json.dumps(task.to_json()))).id == task.id


@given(
    st.builds(Result, task=tasks, metrics=metrics, reason=st.none() | st.text(), rounds=st.lists(rounds, max_size=2))
)
def test_a_result_survives_json(result):
    assert through_json(result) == result


@pytest.mark.parametrize(
    "address", ["https://me:s3/c@ret@host/x", "http://host/x?a=1&access_token=s3cret", "db+x://s3cret@host"]
)
def test_credentials_are_masked(address):
    assert "s3" not in redact(f"at {address} it failed") and "host" in redact(address)
