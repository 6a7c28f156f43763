import pytest
from bindings.tables import LIBRARIES, engine_of


@pytest.mark.parametrize("library", LIBRARIES)
def test_edge_values_for_members_end_as_with_the_reference(run_report, library):
    report = run_report("member_comparison", library)
    assert not report["differences"], "\n".join(report["differences"])
    assert report["compared"] >= len(list(engine_of(library).tables.STRUCTS))
