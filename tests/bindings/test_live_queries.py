import pytest


@pytest.mark.gpu
@pytest.mark.parametrize(("library", "fewest"), [("driver", 80), ("runtime", 50), ("nvml", 80)])
def test_each_read_only_query_answers_as_in_the_reference(run_report, library, fewest):
    report = run_report("live_queries", library)
    if "skip" in report:
        pytest.skip(report["skip"])
    assert not report["differences"], "\n".join(report["differences"][:60])
    assert len(report["succeeded"]) >= fewest
