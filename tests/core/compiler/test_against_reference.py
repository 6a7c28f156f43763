"""Runs the same inputs through the reference's compiler API and ours. Each difference must be declared."""

import dataclasses
import importlib
import itertools
import os
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from core.compiler.compiling import STORE, build, nvvm_kernel, reference
from differences import is_declared

import cudakit.core
from cudakit.core import LinkerOptions, ProgramOptions

pytestmark = pytest.mark.nvidia_compiler

SEED = 17
SHARE = 0.15  # Of the values that need a compile to judge
VALUES = {
    "True": True,
    "False": False,
    "0": 0,
    "1": 1,
    "32": 32,
    "an int64": np.int64(32),
    "a bool_": np.True_,
    "32.0": 32.0,
    "no text": "",
    "digits": "32",
    "a word": "A",
    "false as text": "false",
    "bytes": b"A",
    "a path": Path("A"),
    "no items": [],
    "words": ["A", "B"],
    "a pair": ("A", "B"),
    "numbers": [177, 550],
}
# A value that each option takes, where that is not True.
USUAL = {
    **dict.fromkeys(["max_register_count", "diag_error", "diag_suppress", "diag_warn"], 32),
    **dict.fromkeys(["name", "define_macro", "undefine_macro", "frandom_seed", "kernels_used"], "store"),
    **dict.fromkeys(["time", "fdevice_time_trace", "create_pch", "use_pch", "variables_used"], "file"),
    **dict.fromkeys(["include_path", "pch_dir"], "."),
    **dict.fromkeys(["split_compile", "split_compile_extended"], 1),
    "optimization_level": 3,
    "ptxas_options": "-O1",
    "pre_include": "A",
    "std": "c++17",
    "optimization_info": "inline",
    "ofast_compile": "min",
    "extra_sources": [],
}


def fields(options):
    return [field.name for field in dataclasses.fields(options) if field.name != "arch"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDAKIT_CACHE", "0")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    Path("A").touch()


def outcome(case, core):
    Path("file.json").unlink(missing_ok=True)  # NVRTC 13.0 fails if its time trace exists already.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return case(core)
        except Exception as error:
            return error


def difference(case):
    theirs, ours = outcome(case, reference()), outcome(case, cudakit.core)
    if not isinstance(theirs, Exception):
        return "only we raise" if isinstance(ours, Exception) else None if ours == theirs else "differs"
    if not isinstance(ours, Exception):
        return f"it raises {type(theirs).__name__}"
    is_alike = type(theirs).__name__ in [kind.__name__ for kind in type(ours).__mro__]
    return None if is_alike else f"it raises {type(theirs).__name__}, we {type(ours).__name__}"


def check(cases):
    found = [f"compiler.{label}: {problem}" for label, case in cases if (problem := difference(case))]
    assert (undeclared := [label for label in found if not is_declared(label)]) == [], "\n".join(undeclared)


def compiled(source, code_type, target, **options):
    def case(core):
        code = core.Program(source, code_type, core.ProgramOptions(**{"arch": "sm_80", **options})).compile(
            target
        )
        if not code.code.strip(b"\0"):
            raise ValueError("an empty result is of no use")
        # With line numbers, the reference names the code after a temporary file.
        return code.code_type, options.keys() & {"debug", "lineinfo"} or code.name

    return case


def linked(parts, target, **options):
    def case(core):
        inputs = [getattr(core.ObjectCode, f"from_{part.code_type}")(part.code) for part in parts]
        code = core.Linker(*inputs, options=core.LinkerOptions(**{"arch": "sm_80", **options})).link(target)
        return code.code_type, code.name, bytes(code.code)

    return case


def flags(kind, *arguments, **options):
    return lambda core: getattr(core, kind)(arch="sm_80", **options).as_bytes(*arguments)


def test_every_program_option_takes_each_kind_of_value():
    # Where both give NVRTC the same flags, the rest is NVRTC's doing.
    given = (
        (f"{name} = {label}", {name: value})
        for name in fields(ProgramOptions)
        for label, value in VALUES.items()
    )
    doubtful = (
        (label, options)
        for label, options in given
        if difference(flags("ProgramOptions", "nvrtc", **options))
    )
    chance, quick = random.Random(SEED), {"link_time_optimization": True, "minimal": True}
    check(
        (f"c++ {label}", compiled("", "c++", "ltoir", **quick | options))
        for label, options in doubtful
        if chance.random() < SHARE
    )


def test_every_linker_option_takes_each_kind_of_value():
    part = build(STORE, "cubin", relocatable_device_code=True)
    given = (
        (f"{name} = {label}", {name: value})
        for name in fields(LinkerOptions)
        for label, value in VALUES.items()
    )
    doubtful = ((label, options) for label, options in given if difference(flags("LinkerOptions", **options)))
    check((f"link {label}", linked([part], "cubin", **options)) for label, options in doubtful)


def test_every_program_option_with_each_code_type_and_target():
    sources = {
        "c++": STORE,
        "ptx": build(STORE).code.decode(),
        "nvvm": nvvm_kernel("%result = fadd float %x, %x"),
    }
    kinds = [("c++", "cubin"), ("c++", "ltoir"), ("ptx", "cubin"), ("nvvm", "ptx"), ("nvvm", "ltoir")]
    # After the reference's compile, NVRTC would list what it inlines in every later one of this process.
    names = [name for name in fields(ProgramOptions) if name != "optimization_info"]
    check(
        (
            f"{code_type} to {target} with {name}",
            compiled(
                sources[code_type],
                code_type,
                target,
                **{"link_time_optimization": target == "ltoir" or None, name: USUAL.get(name, True)},
            ),
        )
        for (code_type, target), name in itertools.product(kinds, names)
    )


def test_code_types_and_targets_in_any_spelling():
    sources = {
        "c++": STORE,
        "ptx": build(STORE).code.decode(),
        "nvvm": nvvm_kernel("%result = fadd float %x, %x"),
    }
    targets = ["cubin", "CUBIN", "ltoir", "LtoIR", "ptx", "PTX", "fatbin", "", None, 3]
    check(
        (f"{code_type} to {target}", compiled(sources.get(code_type.lower(), ""), code_type, target))
        for code_type, target in itertools.product([*sources, "C++", "NVVM", "c"], targets)
    )
    parts = [build(STORE, relocatable_device_code=True)]
    check((f"link to {target}", linked(parts, target)) for target in targets)


def test_every_linker_option_with_each_input_and_target():
    routes = {
        "ptx to cubin": ([build(STORE, relocatable_device_code=True)], "cubin", {}),
        "ltoir to cubin": ([build(STORE, "ltoir")], "cubin", {"link_time_optimization": True}),
        "ltoir to ptx": ([build(STORE, "ltoir")], "ptx", {"link_time_optimization": True, "ptx": True}),
    }
    check(
        (
            f"link {route} with {name}",
            linked(parts, target, **{**needed, name: USUAL.get(name, True) if name != "time" else True}),
        )
        for (route, (parts, target, needed)), name in itertools.product(routes.items(), fields(LinkerOptions))
    )


def utils(core):
    return importlib.import_module(f"{core.__name__}.utils")


def test_cache_keys_tell_the_same_inputs_apart():
    base = {"code": STORE, "code_type": "c++", "target_type": "cubin"}
    changes = {
        **{f"with {name}": {"options": {name: USUAL.get(name, True)}} for name in fields(ProgramOptions)},
        **{
            f"{name} = {label}": {name: value}
            for name in (*base, "name_expressions", "extra_digest")
            for label, value in VALUES.items()
        },
        "target_type = CUBIN": {"target_type": "CUBIN"},
        "code_type = C++": {"code_type": "C++"},
        "include_path and a digest": {"options": {"include_path": "."}, "extra_digest": b"1"},
    }

    def is_new(change):
        def key(core, options=(), **arguments):
            given = core.ProgramOptions(arch="sm_80", **dict(options))
            return utils(core).make_program_cache_key(**{**base, **arguments}, options=given)

        return lambda core: key(core, **change) != key(core)

    check((f"key {label}", is_new(change)) for label, change in changes.items())


@pytest.mark.parametrize("kind", ["InMemoryProgramCache", "FileStreamProgramCache"])
def test_caches_answer_a_random_program_alike(kind):
    chance = random.Random(SEED)
    keys, values = (
        ["a", b"a", "b", "é", b"", 3, None],
        [b"", b"x" * 30, bytearray(50), memoryview(b"y" * 40), "text"],
    )
    steps = {
        "set": lambda cache, key, value: cache.__setitem__(key, value),
        "update": lambda cache, key, value: cache.update({key: value}),
        "read": lambda cache, key, _: cache[key],
        "get": lambda cache, key, value: cache.get(key, value),
        "delete": lambda cache, key, _: cache.__delitem__(key),
        "len": lambda cache, *_: len(cache),
        "in": lambda cache, key, _: key in cache,
    }
    caches = {
        core: getattr(utils(core), kind)(
            *[core.__name__] * kind.startswith("File"), max_size_bytes=100 if "Memory" in kind else None
        )
        for core in (reference(), cudakit.core)
    }
    drawn = [(chance.choice(list(steps)), chance.choice(keys), chance.choice(values)) for _ in range(400)]
    check(
        (
            f"{kind} {step} {key!r} {value!r:.12}",
            lambda core, s=step, k=key, v=value: steps[s](caches[core], k, v),
        )
        for step, key, value in drawn
    )
    check(
        (
            f"{kind} max_size_bytes = {label}",
            lambda core, cap=cap: len(
                getattr(utils(core), kind)(*[os.curdir] * kind.startswith("File"), max_size_bytes=cap)
            ),
        )
        for label, cap in VALUES.items()
    )


def test_an_entry_that_is_larger_than_the_cache_is_declared():
    def case(core):
        cache = utils(core).InMemoryProgramCache(max_size_bytes=100)
        cache.update({"small": b"x", "large": bytes(200)})
        return len(cache)

    assert case(cudakit.core) == 1
    check([("an entry larger than the cache", case)])
