import copy
import pickle
from pathlib import Path

import pytest
from core.compiler.compiling import STORE, build, signature, spellings

from cudakit.core import ObjectCode


@pytest.mark.parametrize("code_type", ["cubin", "ptx", "ltoir", "fatbin", "object", "library"])
@pytest.mark.parametrize(("given", "held"), [(bytearray(b"code"), b"code"), (Path("a b"), "a b")])
def test_each_format_comes_from_bytes_or_a_path_and_pickles(code_type, given, held):
    made = getattr(ObjectCode, f"from_{code_type}")(given, name="mine", symbol_mapping={"k": "_Z1kv"})
    made.symbol_mapping.clear()
    for code in made, pickle.loads(pickle.dumps(made)), copy.copy(made):
        assert (code.code, code.code_type, code.name) == (held, code_type, "mine")
        assert code.symbol_mapping == {"k": "_Z1kv"}
        assert (code in {made}) == (code is made)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (3, TypeError, "bytes or a path"),
        (b"", ValueError, "empty"),
        (".version 8\n", ValueError, "encode it"),
    ],
)
def test_what_is_neither_code_nor_a_path_is_refused(given, error, message):
    with pytest.raises(error, match=message):
        ObjectCode.from_ptx(given)


def test_it_has_no_constructor():
    with pytest.raises(RuntimeError, match=r"Program\.compile"):
        ObjectCode(b"code", "cubin")


@pytest.mark.parametrize("wrong", [{"name": 3}, {"symbol_mapping": "text"}])
def test_a_name_or_a_mapping_of_another_type_is_refused(wrong):
    with pytest.raises(TypeError, match=next(iter(wrong))):
        ObjectCode.from_cubin(b"code", **wrong)


@pytest.mark.parametrize("make", [ObjectCode.from_object, ObjectCode.from_library])
def test_host_files_say_that_they_need_a_link(make):
    with pytest.raises(RuntimeError, match="with a Linker"):
        make(b"code").get_kernel("store")


def test_lto_ir_says_that_it_needs_a_link():
    with pytest.raises(RuntimeError, match="with a Linker"):
        build(STORE, "ltoir").get_kernel("store")


def test_a_pickle_in_format_1_loads_with_its_signatures():
    code = pickle.loads((Path(__file__).parent / "stored" / "object-code-1.pickle").read_bytes())
    assert (code.name, code.code_type) == ("sample.cu", "ptx")
    assert code.symbol_mapping == {"fill<double>": b"_Z4fillIdEvPT_S0_"}
    assert spellings(code, "store") == ["float*", "int"]
    assert spellings(code, "fill<double>") == ["double*", "double"]


def test_a_pickle_in_format_2_loads_with_its_parameters_names():
    code = pickle.loads((Path(__file__).parent / "stored" / "object-code-2.pickle").read_bytes())
    assert [(each.spelling, each.name) for each in signature(code, "store").parameters] == [
        ("float*", "out"),
        ("int", "n"),
    ]


def test_a_pickle_from_a_later_release_is_refused():
    with pytest.raises(ValueError, match=r"format 3.*update cudakit"):
        ObjectCode.__new__(ObjectCode).__setstate__((3, "anything"))
