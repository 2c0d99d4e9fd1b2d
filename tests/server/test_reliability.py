"""Short runs of the crash and fuzz tests in benchmarks/."""

from benchmarks.reliability import crash, fuzz


def test_sigkill_preserves_acknowledged_writes(tmp_path):
    metrics, failures = crash.run_crash_test(tmp_path, kills=3)
    assert failures == []
    assert metrics["acknowledged enrollments"] > 0


def test_mutated_clips_get_a_response_or_a_refusal(exact_match_server):
    metrics, failures = fuzz.run_fuzz_test(exact_match_server, count=18)
    assert failures == []
    assert metrics["answered"] > 0
    assert metrics["refused as DAMAGED_MEDIA"] > 0
