from cudakit.bindings.driver import CUresult
from cudakit.core._native import driver

SPELT_OUT = {
    "ILLEGAL_IN_CAPTURE": "STREAM_CAPTURE_UNSUPPORTED",
    "CAPTURE_INVALIDATED": "STREAM_CAPTURE_INVALIDATED",
    "CAPTURE_UNJOINED": "STREAM_CAPTURE_UNJOINED",
    "CAPTURE_IMPLICIT": "STREAM_CAPTURE_IMPLICIT",
}


def test_the_statuses_that_core_knows_before_the_bindings_load_are_the_headers():
    known = {name: value for name, value in vars(driver).items() if name[0].isupper() and type(value) is int}
    for name in ("LEGACY_STREAM", "PER_THREAD_STREAM", "HOST"):  # These are not statuses.
        del known[name]
    assert known and known == {name: CUresult[f"CUDA_ERROR_{SPELT_OUT.get(name, name)}"] for name in known}
