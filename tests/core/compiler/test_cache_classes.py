import fcntl
import os
import random
import shutil
from pathlib import Path

import pytest
from core.compiler.compiling import STORE, build, log_of, spellings

from cudakit.core import ObjectCode, ProgramOptions
from cudakit.core._compiler.backends import nvrtc
from cudakit.core._compiler.backends.interface import Identity
from cudakit.core.utils import (
    FileStreamProgramCache,
    InMemoryProgramCache,
    ProgramCacheResource,
    make_program_cache_key,
)


class PlainCache(ProgramCacheResource):
    """A user's own, which keeps nothing but bytes."""

    def __init__(self):
        self.held = {}

    def __getitem__(self, key):
        return self.held[key]

    def __setitem__(self, key, value):
        self.held[key] = bytes(value.code if isinstance(value, ObjectCode) else value)

    def __delitem__(self, key):
        del self.held[key]

    def __len__(self):
        return len(self.held)

    def clear(self):
        self.held.clear()


@pytest.fixture(params=["memory", "disk"])
def make_cache(request, tmp_path):
    if request.param == "memory":
        return InMemoryProgramCache
    return lambda **options: FileStreamProgramCache(tmp_path / "new" / "cache", **options)


@pytest.fixture(params=["memory", "disk", "plain"])
def any_cache(request, tmp_path):
    if request.param == "disk":
        return FileStreamProgramCache(tmp_path / "cache")
    return InMemoryProgramCache() if request.param == "memory" else PlainCache()


def key(**changes):
    given = {"code": STORE, "code_type": "c++", "options": ProgramOptions(arch="sm_80"), "target_type": "ptx"}
    return make_program_cache_key(**given | changes)


def test_a_cache_maps_keys_to_bytes(make_cache, tmp_path):
    (tmp_path / "k.cubin").write_bytes(b"from a file")
    with make_cache() as cache:
        assert (len(cache), cache.get("a"), cache.get("a", b"default")) == (0, None, b"default")
        cache.update({"a": bytearray(b"1"), b"../b": memoryview(b"")})
        cache.update([("c", ObjectCode.from_cubin(tmp_path / "k.cubin"))])
        assert (cache[b"a"], cache["../b"], cache["c"], len(cache)) == (b"1", b"", b"from a file", 3)
        del cache["a"]
        for use in cache.__getitem__, cache.__delitem__:
            with pytest.raises(KeyError):
                use("a")
        cache.clear()
        assert len(cache) == 0


@pytest.mark.parametrize("size", [2**16 - 21, 2**16 - 20, 2**16, 2**20])
def test_a_large_entry_comes_back_whole(make_cache, size):
    cache, code = make_cache(), random.Random(size).randbytes(size)
    cache["a"] = code
    assert cache["a"] == code


def test_a_cache_refuses_other_keys_values_and_caps(make_cache):
    with pytest.raises(TypeError, match="keys must be bytes or str"):
        make_cache()[3] = b""
    with pytest.raises(TypeError, match="values must be bytes-like"):
        make_cache()["a"] = "text"
    with pytest.raises(ValueError, match="max_size_bytes"):
        make_cache(max_size_bytes=0)


def test_the_least_recently_used_goes_first(make_cache):
    cache = make_cache(max_size_bytes=30_000)
    cache.update((name, bytes(10_000)) for name in "abcc")
    assert cache.get("a")
    cache["d"] = bytes(10_000)
    cache["too large"] = bytes(30_001)
    assert [name for name in ("a", "b", "c", "d", "too large") if cache.get(name)] == ["a", "c", "d"]


def test_a_large_folder_stays_under_its_cap_and_is_seldom_listed(tmp_path, monkeypatch):
    listings, real = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listings.append(path) or real(path))
    for n in range(300):
        FileStreamProgramCache(tmp_path, max_size_bytes=150 * 10_000)[str(n)] = bytes(10_000)
    assert len(listings) < 40
    assert 130 <= len(FileStreamProgramCache(tmp_path)) <= 150


def test_clearing_removes_abandoned_writes_and_nobody_elses_files(tmp_path):
    cache = FileStreamProgramCache(tmp_path)
    cache["a"] = b"1"
    abandoned, theirs = tmp_path / "entries" / f"{'0' * 64}.12.partial", tmp_path / "entries" / "thesis.tex"
    for path in abandoned, theirs:
        path.touch()
        os.utime(path, (0, 0))
    cache.clear()
    assert list((tmp_path / "entries").iterdir()) == [theirs]


def test_a_killed_writers_file_is_swept_and_a_live_ones_is_not(tmp_path):
    (tmp_path / "entries").mkdir()
    dead, alive = (tmp_path / "entries" / f"{'0' * 64}.{number}.partial" for number in (1, 2))
    dead.write_bytes(bytes(1000))
    with alive.open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        FileStreamProgramCache(tmp_path)["b"] = b"code"
    assert (dead.exists(), alive.exists()) == (False, True)


def test_only_its_owner_can_write_to_a_cache(tmp_path, cache_dir):
    before = os.umask(0)
    try:
        FileStreamProgramCache(tmp_path / "deep" / "cache")["a"] = b"code"
        build(STORE, lineinfo=True)
    finally:
        os.umask(before)
    made = [*tmp_path.rglob("*"), *cache_dir.rglob("*")]
    assert len(made) > 8 and [path for path in made if path.stat().st_mode & 0o022] == []


def test_no_change_to_an_entrys_file_goes_unnoticed(tmp_path):
    cache = FileStreamProgramCache(tmp_path)
    cache["a"] = ObjectCode.from_cubin(b"code")
    (path,) = (tmp_path / "entries").iterdir()
    whole = path.read_bytes()
    assert whole.startswith(b"code")
    for n in range(len(whole)):
        for damaged in whole[:n], whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :]:
            path.write_bytes(damaged)
            assert cache.get("a") is None
    cache.clear()
    cache["b"] = b"other"
    next((tmp_path / "entries").iterdir()).rename(path)
    assert cache.get("a") is None


def test_an_entry_in_format_1_is_read(tmp_path):
    shutil.copytree(Path(__file__).parent / "stored" / "cache-1", tmp_path / "cache")
    code = ObjectCode.from_ptx(FileStreamProgramCache(tmp_path / "cache")["sample"])
    assert spellings(code, "store") == ["float*", "int"]
    assert spellings(code, "fill<double>") == ["double*", "double"]


@pytest.mark.nvidia_compiler
def test_a_key_is_the_one_that_the_first_release_made(monkeypatch):
    monkeypatch.setattr(nvrtc, "library_identity", lambda name: Identity("libnvrtc.so.13 1", ""))
    options = ProgramOptions(arch="sm_80", std="c++17", define_macro=("N", "4"), use_fast_math=True)
    found = key(code="__global__ void k() {}", options=options, name_expressions=["k"])
    assert found.hex() == "c3331a4125bb121701c4f990470cbebac28539a8580c3a169afed447e35def79"


def test_a_given_cache_replaces_the_default_one(any_cache, compiles, cache_dir):
    source = f"#warning once\n{STORE} template<class T> __global__ void k(T) {{}}"
    assert "once" in log_of(source, names=["k<int>"], cache=any_cache)
    assert log_of(source, names=["k<int>"], cache=any_cache) == ""
    code = build(source, names=["k<int>"], cache=any_cache)
    assert code.symbol_mapping == {"k<int>": b"_Z1kIiEvT_"}
    assert spellings(code, "store") == ["float*", "int"]
    assert any_cache[key(code=source, name_expressions=["k<int>"])] == code.code
    assert (len(compiles), list(cache_dir.iterdir())) == (1, [])
    assert len(any_cache) == (2 if isinstance(any_cache, PlainCache) else 1)


def test_a_given_cache_sees_an_edited_header(any_cache, tmp_path, compiles):
    source = "#include <v.h>\n__global__ void k(int* p) { *p = VALUE; }"
    for number in 701, 701, 702:
        (tmp_path / "v.h").write_text(f"#define VALUE {number}")
        assert b"%d;" % number in build(source, cache=any_cache, include_path=tmp_path).code
    assert len(compiles) == 2


def test_code_stored_by_hand_is_a_hit(any_cache, compiles):
    any_cache[key()] = build(STORE).code
    assert build(STORE, cache=any_cache)._kernel_names() == ["store"]
    assert len(compiles) == 1


def test_a_given_cache_refuses_side_effects():
    with pytest.raises(ValueError, match="time cannot be cached"):
        build(STORE, cache=InMemoryProgramCache(), time=True)


@pytest.mark.parametrize("cache", [False, "folder"])
def test_what_is_no_cache_is_refused(cache):
    with pytest.raises(TypeError, match="cache must be a ProgramCacheResource"):
        build(STORE, cache=cache)


def test_a_key_changes_with_each_input_but_not_with_the_order_of_names():
    changes = [
        {},
        {"code": STORE + " "},
        {"code_type": "nvvm"},
        {"target_type": "ltoir"},
        {"options": ProgramOptions(arch="sm_90")},
        {"options": ProgramOptions(arch="sm_80", name="other")},
        {"name_expressions": ["a", "b"]},
        {"extra_digest": b""},
        {"extra_digest": b"1"},
    ]
    assert len({key(**change) for change in changes}) == len(changes)
    assert key(name_expressions=["a", "b"]) == key(name_expressions=("b", "a"))
    assert key(code=STORE.encode()) == key()


@pytest.mark.parametrize("options", [{"include_path": "a"}, {"pre_include": "a.h"}, {"name": "a/k.cu"}])
def test_a_key_needs_a_digest_of_the_files_that_options_read(options):
    options = ProgramOptions(arch="sm_80", **options)
    with pytest.raises(ValueError, match="extra_digest"):
        key(options=options)
    assert key(options=options, extra_digest=b"1") != key(extra_digest=b"1")


@pytest.mark.parametrize(
    "changes", [{"code_type": "cuda"}, {"target_type": "exe"}, {"options": {"arch": "sm_80", "time": "a"}}]
)
def test_there_is_no_key_for_what_cannot_be_cached(changes):
    with pytest.raises(ValueError, match=r"Unsupported|side effect"):
        key(**changes, extra_digest=b"1")
