import errno
import os
import re
import signal
import tempfile
import warnings
from pathlib import Path

import pytest
from core.compiler.compiling import STORE, build, log_of, nvvm_kernel, spellings

from cudakit.core import CUDAWarning
from cudakit.core._compiler.backends import nvrtc
from cudakit.core._compiler.backends.interface import Identity

pytestmark = pytest.mark.nvidia_compiler

USE = "\n__global__ void k(int* p) { *p = VALUE; }"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"#define VALUE {text}\n" if isinstance(text, int) else text)


def value(prologue, **options):
    return int(re.search(rb", (7\d\d);", build(prologue + USE, **options).code)[1])


def entries(cache_dir):
    return list(cache_dir.glob("compiled/entries/*"))


def test_a_hit_gives_the_code_the_log_and_the_lowered_names(compiles):
    source = "#warning again\ntemplate<class T> __global__ void k(const T*) {}"
    first, second = (build(source, "cubin", ["k<int>"]) for _ in range(2))
    assert (second.code, second.symbol_mapping) == (first.code, {"k<int>": b"_Z1kIiEvPKT_"})
    assert type(second.code) is bytes and spellings(second, "k<int>") == ["const int*"]
    assert "again" in log_of(source, "cubin", names=["k<int>"])
    assert len(compiles) == 1


def test_each_input_selects_its_own_entry(compiles, monkeypatch):
    build(STORE)
    build(STORE + " ")
    build(STORE, "cubin")
    build(STORE, names=["store"])
    build(STORE, name="other")
    build(STORE, arch="sm_90")
    build(STORE, define_macro=["A", "B"])
    build(STORE, define_macro=("A", "B"))
    monkeypatch.setattr(nvrtc, "library_identity", lambda name: Identity("an upgrade"))
    build(STORE)
    assert len(compiles) == 9


def test_ptx_and_nvvm_ir_are_cached_too(cache_dir):
    source, ptx = nvvm_kernel("%result = fadd float %x, %x"), build(STORE, no_cache=True).code.decode()
    for _ in range(2):
        assert b".entry k" in build(source, code_type="nvvm").code
        assert build(ptx, "cubin", code_type="ptx")._kernel_names() == ["store"]
    assert len(entries(cache_dir)) == 2


def test_an_edit_to_a_nested_header_is_seen_though_size_and_time_are_the_same(compiles, cache_dir):
    write("in c/a.h", '#include "deep/b.h"')
    write("in c/deep/b.h", 701)
    assert [value("#include <a.h>", include_path="in c") for _ in range(2)] == [701, 701]
    before = os.stat("in c/deep/b.h")
    write("in c/deep/b.h", 702)
    os.utime("in c/deep/b.h", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert value("#include <a.h>", include_path="in c") == 702
    assert (len(compiles), len(entries(cache_dir))) == (2, 1)


@pytest.mark.parametrize(
    ("prologue", "options", "shadow"),
    [
        ("#include <v.h>", {}, "first/v.h"),
        ("#include <sub/v.h>", {}, "first/sub/v.h"),
        ('#include "v.h"', {}, "v.h"),
        ('#include "v.h"', {"name": "source/k.cu"}, "source/v.h"),
        ("#include <nested/outer.h>", {}, "last/nested/v.h"),
        ("#define HEADER <v.h>\n#include HEADER", {}, "first/v.h"),
        ("#inc\\\nlude <v.h>", {}, "first/v.h"),
        ("", {"pre_include": "v.h", "name": "source/k.cu"}, "v.h"),
        ("#include <math.h>\n#ifndef VALUE\n#define VALUE 701\n#endif", {}, "last/math.h"),
        ("#if __has_include(<new.h>)\n#define VALUE 702\n#else\n#define VALUE 701\n#endif", {}, "last/new.h"),
    ],
)
def test_a_new_header_earlier_on_the_path_is_seen(prologue, options, shadow, compiles):
    write("last/v.h", 701)
    write("last/sub/v.h", 701)
    write("last/nested/outer.h", '#include "v.h"')
    options = {"include_path": ["first", "last"], **options}
    assert [value(prologue, **options), value(prologue, **options), len(compiles)] == [701, 701, 1]
    write(shadow, 702)
    assert value(prologue, **options) == 702
    os.remove(shadow)
    assert value(prologue, **options) == 701


def test_a_comment_that_names_a_pipe_does_not_make_it_read(compiles):
    os.mkfifo("pipe")
    assert [value('// include "pipe"\n#define VALUE 701') for _ in range(2)] == [701, 701]
    assert len(compiles) == 1


def test_a_header_edited_during_the_compile_is_not_trusted(monkeypatch):
    real = nvrtc.Nvrtc.run

    def run_then_edit(*arguments):
        status = real(*arguments)
        write("v.h", 702)
        return status

    write("v.h", 701)
    monkeypatch.setattr(nvrtc.Nvrtc, "run", run_then_edit)
    assert [value('#include "v.h"') for _ in range(2)] == [701, 702]


def test_the_working_folder_counts_only_where_it_matters(compiles, monkeypatch, tmp_path):
    write("a/v.h", 701)
    write("b/v.h", 702)
    for folder, expected in [("a", 701), ("b", 702)] * 2:
        monkeypatch.chdir(tmp_path / folder)
        assert value('#include "v.h"') == expected
        assert f"{tmp_path / folder}".encode() in build(STORE, lineinfo=True, name="k.cu").code
        build("#include <math.h>")
    assert len(compiles) == 2 + 2 + 1


def test_the_working_folder_may_have_been_deleted(tmp_path, compiles):
    tmp_path.rmdir()
    assert [value('#include "math.h"\n#define VALUE 701', lineinfo=True) for _ in range(2)] == [701, 701]
    assert len(compiles) == 1


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (STORE, {"no_cache": True}),
        (STORE, {"time": "times.csv"}),
        ("__device__ char day[] = __DATE__;", {}),
        ("__device__ char now[] = NOW;", {"define_macro": "NOW=__TIME__"}),
        ('#include "clock.h"', {}),
        ("#define HEADER <new.h>\n#if __has_include(HEADER)\n#endif", {}),
    ],
)
def test_what_a_hit_could_get_wrong_is_not_stored(source, options, cache_dir):
    write("clock.h", "__device__ char now[] = __TIME__;")
    build(source, **options)
    assert entries(cache_dir) == []


def test_nothing_is_stored_if_nvrtc_does_not_list_the_includes(cache_dir, monkeypatch):
    real = nvrtc.Nvrtc.run
    monkeypatch.setattr(nvrtc.Nvrtc, "run", lambda self, program, job, more_flags: real(self, program, job))
    write("v.h", 701)
    assert value('#include "v.h"') == 701
    assert entries(cache_dir) == []


def test_the_list_of_includes_is_removed_and_a_compile_can_do_without_it(cache_dir, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "a, b"))
    write("v.h", 701)
    assert (value('#include "v.h"'), len(entries(cache_dir))) == (701, 0)
    os.mkdir("a, b")
    assert (value('#include "v.h"'), len(entries(cache_dir)), os.listdir("a, b")) == (701, 1, [])


@pytest.mark.parametrize("setting", ["0", "off", "False"])
def test_the_variable_turns_it_off(cache_dir, monkeypatch, compiles, setting):
    build(STORE)
    monkeypatch.setenv("CUDAKIT_CACHE", setting)
    build(STORE)
    build(STORE + " ")
    assert (len(compiles), len(entries(cache_dir))) == (3, 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-30],
        lambda data: data[40:],
        lambda data: data.replace(b"f32", b"f64"),
    ],
    ids=["empty", "no end", "no start", "altered"],
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(damage, cache_dir, compiles):
    expected = build(STORE).code
    (entry,) = entries(cache_dir)
    entry.write_bytes(damage(entry.read_bytes()))
    assert [build(STORE).code for _ in range(2)] == [expected, expected]
    assert len(compiles) == 2


def test_a_second_process_hits_without_loading_nvrtc(run_python, cache_dir):
    write("v.h", 701)
    source = '#include "v.h"' + USE
    build(source)
    run_python(f"""
        import sys
        from cudakit.core import Program
        assert b"701" in Program({source!r}, "c++", {{"arch": "sm_80"}}).compile("ptx").code
        assert "cudakit.bindings.nvrtc" not in sys.modules
    """)
    assert len(entries(cache_dir)) == 1


def test_sixteen_processes_get_the_code_though_one_dies_while_writing(run_python, cache_dir):
    done = run_python(f"""
        import os
        from cudakit.core import Program
        def build(**options):
            return Program({STORE!r}, "c++", {{"arch": "sm_80", **options}}).compile("cubin").code
        expected = build(no_cache=True)
        def start(is_doomed):
            if child := os.fork():
                return child
            if is_doomed:
                os.replace = lambda partial, path: (os.truncate(partial, 99), os.kill(os.getpid(), 9))
                from cudakit.core.utils import FileStreamProgramCache
                FileStreamProgramCache.get = lambda self, key: None
            os._exit(0 if all(build() == expected for _ in range(5)) else 1)
        children = [start(n == 3) for n in range(16)]
        print(*(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children))
    """)
    assert list(map(int, done.stdout.split())) == [0] * 3 + [-signal.SIGKILL] + [0] * 12
    build(STORE, "cubin", ftz=True)
    assert [path.suffix for path in entries(cache_dir)] == ["", ""]


@pytest.mark.parametrize("fault", ["unwritable", "full"])
def test_a_folder_that_cannot_be_written_warns_once(fault, cache_dir, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if fault == "full":
        monkeypatch.setattr(os, "replace", full)
    else:
        (cache_dir / "compiled").write_text("a file in the way stops even root")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert all(b".entry store" in build(STORE + " " * n).code for n in range(2))
    assert [warning.category for warning in caught] == [CUDAWarning]
    assert str(cache_dir) in str(caught[0].message) and entries(cache_dir) == []
