"""NVRTC, nvJitLink and the cache, in folders whose names NVRTC cannot take as UTF-8."""

import os
import threading

import pytest

import cudakit
from cudakit.core import Linker, LinkerOptions, NVRTCError, Program
from cudakit.core._compiler.backends.nvrtc import Nvrtc
from cudakit.core._native import platform
from cudakit.core.utils import FileStreamProgramCache

SOURCE = '#include "sub/value.h"\nextern "C" __global__ void k(int* out) { *out = VALUE; }'


@pytest.fixture(params=["Dossier d'été", "日本語 の"], ids=["in the code page", "outside the code page"])
def folder(request, tmp_path):
    folder = tmp_path / request.param
    write(folder / "sub/value.h", '#include "digits.h"\n')
    write(folder / "sub/digits.h", "#define VALUE 1234\n")
    return folder


@pytest.fixture
def compiles(monkeypatch):
    """The jobs that have reached NVRTC."""
    jobs, original = [], Nvrtc.compile
    monkeypatch.setattr(
        Nvrtc, "compile", lambda self, job, **more: jobs.append(job) or original(self, job, **more)
    )
    return jobs


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def ptx(source=SOURCE, **options):
    return Program(source, "c++", {"arch": "sm_90", **options}).compile("ptx").code


WAYS = {
    "include_path": lambda folder: {"include_path": folder},
    "forward slashes": lambda folder: {"include_path": f"{folder.as_posix()}/"},
    "name": lambda folder: {"name": str(folder / "noyau é.cu")},
}


@pytest.mark.parametrize("way", WAYS)
def test_a_second_compile_hits_the_cache_until_a_header_changes(folder, compiles, way):
    write(folder / "noyau é.cu", "#error The source is the text that was given, and not this file.")
    options = WAYS[way](folder)
    assert b"1234" in ptx(**options)
    assert b"1234" in ptx(**options)
    assert len(compiles) == 1
    write(folder / "sub/digits.h", "#define VALUE 5678\n")
    assert b"5678" in ptx(**options)


@pytest.mark.parametrize("way", WAYS)
def test_a_new_header_that_hides_the_old_one_is_noticed(folder, compiles, way):
    options = WAYS[way](folder)
    options["include_path"] = [options.get("include_path", folder / "absent"), folder / "later"]
    (folder / "absent").mkdir()
    (folder / "sub/digits.h").unlink()
    write(folder / "later/digits.h", "#define VALUE 1111\n")
    assert b"1111" in ptx(**options) == ptx(**options)
    assert len(compiles) == 1
    write(folder / "sub/digits.h", "#define VALUE 2222\n")
    assert b"2222" in ptx(**options)


def test_another_process_hits_the_cache(run_python, folder):
    program = f"""
        from cudakit.core import Program
        from cudakit.pathfinder._platform import host
        code = Program({SOURCE!r}, "c++", dict(arch="sm_90", include_path={str(folder)!a})).compile("cubin").code
        print(bool(host.loaded_path("nvrtc64_130_0.dll")), code.hex())
    """
    first, second = (run_python(program, CUDAKIT_CACHE_DIR=folder / "cache").stdout.split() for _ in range(2))
    assert (first[0], second[0]) == ("True", "False")
    assert first[1] == second[1]


def test_an_error_names_its_file_and_shows_its_line(folder):
    write(folder / "sub/digits.h", '#define VALUE 1\nint broken = ; // "é"\n')
    with pytest.raises(NVRTCError) as caught:
        ptx(SOURCE + "\nbad", name=str(folder / "noyau é.cu"))
    assert f"{folder}\\sub" in caught.value.log
    assert f"{folder}\\noyau é.cu(3)" in caught.value.log
    assert '// "é"' in caught.value.log


def test_a_path_with_no_short_name_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(ValueError, match=r"日本.*code page.*UTF-8"):
        ptx(include_path=tmp_path / "日本")


def test_line_information_names_the_file(tmp_path):
    path = str(tmp_path / "noyau é.cu")
    code = ptx('extern "C" __global__ void k(int* out) { *out = 1; }', name=path, lineinfo=True)
    assert f'"{path}"'.encode() in code.decode("unicode_escape").encode("latin-1")


@pytest.mark.parametrize("target", ["ptx", "ltoir", "cubin"])
def test_programs_link(folder, target):
    options = {"arch": "sm_90", "relocatable_device_code": True, "include_path": folder}
    sources = (
        '#include "sub/value.h"\n__device__ int value() { return VALUE; }',
        '__device__ int value();\nextern "C" __global__ void caller(int* out) { *out = value(); }',
    )
    parts = [Program(source, "c++", options).compile(target) for source in sources]
    linker = Linker(*parts, options=LinkerOptions(arch="sm_90", link_time_optimization=target == "ltoir"))
    cubin = linker.link("cubin").code
    assert cubin.startswith(b"\x7fELF")
    assert b".text.caller" in cubin
    assert (1234).to_bytes(4, "little") in cubin


def test_templates_share_a_precompiled_header(folder, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    source = "#include <cuda/std/limits>\ntemplate <int N> __global__ void k(int* out) { *out = N; }"
    module = cudakit.module(source, include_path=folder)  # With other options, each case needs its own.
    for number in 1234, 5678, 9012:
        assert number.to_bytes(4, "little") in module[f"k<{number}>"].object_code.code
    assert list(folder.glob("cudakit-headers-*/*.pch"))


def test_a_file_is_compiled_and_disassembled(folder):
    write(folder / "noyau é.cu", f"#include <iostream>\n{SOURCE}\nint main() {{ std::cout << 1; }}")
    report = cudakit.kernel(folder / "noyau é.cu").inspect()
    assert "1234" in report.ptx
    assert "STG" in report.sass


def test_the_cache_keeps_every_byte(folder):
    cache, value = FileStreamProgramCache(folder), b"\r\n\x1a\n" * 50_000
    cache["key"] = value
    assert cache["key"] == value


def test_an_entry_is_replaced_once_its_reader_has_closed_it(folder):
    cache = FileStreamProgramCache(folder)
    cache["key"] = b"old"
    (entry,) = (folder / "entries").iterdir()
    with open(entry, "rb") as reader:
        with pytest.raises(PermissionError):
            cache["key"] = b"refused"
        assert (cache["key"], os.listdir(entry.parent)) == (b"old", [entry.name])
        threading.Timer(0.02, reader.close).start()
        cache["key"] = b"new"
    assert cache["key"] == b"new"


def test_eviction_passes_over_an_entry_that_is_open(folder):
    cache = FileStreamProgramCache(folder, max_size_bytes=3000)
    cache["first"] = bytes(2000)
    with open(next((folder / "entries").iterdir()), "rb"):
        cache["second"] = bytes(2000)
    cache["third"] = bytes(2000)
    assert (len(cache), cache["third"]) == (1, bytes(2000))


def test_only_a_dead_writers_file_is_swept(folder):
    dead, living = (folder / f"entries/{digit * 64}.0.partial" for digit in "01")
    write(dead, "half")
    with open(living, "wb") as file:
        platform.hold(file)
        FileStreamProgramCache(folder)["key"] = b"value"
        assert (dead.exists(), living.exists()) == (False, True)


def test_a_tuners_results_and_compiles_cross_processes(folder, monkeypatch):
    from cudakit._tuning import compilers, store
    from cudakit.core._compiler.caching import lookup
    from cudakit.core._compiler.job import make_job

    monkeypatch.setenv("CUDAKIT_CACHE_DIR", str(folder / "cache"))
    monkeypatch.setattr(compilers, "usable_cores", lambda: 2)
    sources = [f"__device__ int value = {number};" for number in (1000, 1001)]
    jobs = [make_job(source, "c++", {"arch": "sm_90"}).aimed_at("ptx", ()) for source in sources]
    pool, original = compilers.Compilers(), compilers._compile

    def after_the_other_process(job):
        pool._done.put(done := pool._done.get(timeout=100))
        assert done[1].code
        return original(job)

    monkeypatch.setattr(compilers, "_compile", after_the_other_process)
    pool.compile(jobs, lambda done, count: None)
    pool.close()
    assert all(b"= %d;" % number in lookup.fetch(job).code for number, job in enumerate(jobs, 1000))
    record = store.Record(store.Key("f", "GPU", "x", "code"), [], [("N=1", 0.5, None, 3)])
    store.save(record)
    assert store.load(record.key) == record
