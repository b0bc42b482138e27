"""What `--fail-on` and `--check` make of findings and of differences from a baseline."""

from dataclasses import replace

import pytest

from audits import audit
from imagerecords.checks.model import Finding
from imagerecords.checks.policy import Comparison, Policy, has_failed
from imagerecords.options.declaration import build

COMPARISON = Comparison([Finding("drift", "It drifted.")], [Finding("content", "It needs --embed.")])


def apply(anomalies=(), **settings):
    info = audit().info
    info = replace(info, summary=replace(info.summary, findings={"dark": 3}))
    return build(Policy, {"baseline": "baseline", **settings}).apply(info, COMPARISON, anomalies)


def checks(findings):
    return [each.check for each in findings]


@pytest.mark.parametrize(
    ("fail_on", "level", "fails"),
    [("dark=3", "warn", False), ("dark=2", "warn", True), ("dark=5%", "fail", True), (None, "off", False)],
)
def test_either_flag_can_fail_the_data(fail_on, level, fails):
    result = apply(fail_on=fail_on, check={"drift": level})
    assert has_failed(result) == fails
    assert list(result.failures) == ["dark"] * (fail_on == "dark=2")
    assert checks(result.baseline.warnings) == ["drift"] * (level == "warn")


def test_the_schema_is_judged_like_any_check_where_tfx_has_checked_it():
    assert checks(apply(["No height."]).baseline.failures) == ["drift", "schema"]
    assert apply(["No height."], check="schema=warn").baseline.warnings == [Finding("schema", "No height.")]
    assert checks(apply([]).baseline.unchecked) == ["content"]
    assert checks(apply(None).baseline.unchecked) == ["content", "schema"]
    assert checks(apply(None, check="schema=off").baseline.unchecked) == ["content"]


def test_a_check_that_cannot_be_made_fails_only_where_it_is_demanded():
    assert not has_failed(apply(check="drift=off"))
    assert checks(apply(check={"drift": "off", "content": "fail"}).baseline.failures) == ["content"]
