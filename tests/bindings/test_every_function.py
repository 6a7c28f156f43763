import pytest
from bindings.mock_library import build
from bindings.tables import LIBRARIES, functions_of


@pytest.fixture(scope="module", params=LIBRARIES)
def mock(request, tmp_path_factory):
    return request.param, build(request.param, tmp_path_factory.mktemp("mock")).parent


def test_c_receives_and_python_gets_what_they_do_with_the_reference(run_report, mock):
    report = run_report("mock_comparison", *mock)
    assert not report["differences"], "\n".join(report["differences"])
    assert report["called"] == len(functions_of(mock[0]))


def test_edge_values_for_arguments_end_as_with_the_reference(run_report, mock):
    if mock[0] == "runtime":
        pytest.skip("the reference links its runtime statically, so no mock can stand in for it")
    report = run_report("argument_comparison", *mock)
    assert report["compared"] and not report["differences"], "\n".join(report["differences"])


def test_wrong_arguments_are_refused_and_nothing_crashes(run_report, mock):
    # The debugging allocator ends the process if C wrote past the room that it was given.
    report = run_report("mock_abuse", *mock, PYTHONMALLOC="debug")
    assert not report["unexpected"], "\n".join(report["unexpected"])
    assert report["refused"] > len(functions_of(mock[0]))
