"""When the tuner reuses a choice, and when it searches again."""

import functools
import shutil
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from tuning_scene import SLOW, SOURCE, N, add, counting, is_added, ops, searches

import cudakit
from cudakit._tuning import store
from cudakit.cli import main

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_the_key_has_dtypes_orders_rounded_sizes_and_what_is_not_a_number(device):
    tuned, calls = counting(lambda *args, **kwargs: None, block=[1, 2])
    ones = np.ones((4, 7))
    for args, is_new in [
        ((cudakit.empty(100), 1, "a"), True),
        ((cudakit.empty(128), 2.5, "a"), False),
        ((cudakit.empty(65), np.float32(3), "a"), False),
        ((cudakit.empty(129), 1, "a"), True),
        ((cudakit.empty(100, "int32"), 1, "a"), True),
        ((cudakit.empty(100), 1, "b"), True),
        ((cudakit.empty(100), True, "a"), True),
        ((cudakit.empty(100), False, "a"), True),
        ((cudakit.empty(100), 1, "a"), False),
        ((ones,), True),
        ((ones[:, :5],), False),
        ((np.asfortranarray(ones),), True),
        (([ones, 1], device.create_stream()), True),
        (([ones, 2], device.create_stream()), False),
    ]:
        assert searches(tuned, calls, *args) == is_new, args


def test_the_key_option_adds_exact_values_or_replaces_the_arguments(x, y):
    tuned, calls = counting(add, block=[32, 64], key=["n"])
    assert [searches(tuned, calls, x, y, n=n) for n in (5, 6, 5)] == [True, True, False]
    tuned, calls = counting(lambda x, n, block: None, block=[32, 64], key=lambda x, n: n % 2)
    assert [searches(tuned, calls, cudakit.empty(n), n) for n in (5, 6, 999)] == [True, True, False]


def test_a_second_process_does_not_search(device, run_python, capsys):
    program = f"""
        import cudakit
        ops, calls = cudakit.module({SOURCE!r}), []

        @cudakit.tune(delay=[{SLOW}, 0])
        def double(x, delay):
            calls.append(delay)
            ops.add[1, 4](x, x, 4, 0.0, delay)

        double(cudakit.zeros(4, "float32"))
        print(len(calls), double.best, double.results)
    """
    first, second = (run_python(program).stdout.partition(" ") for _ in range(2))
    assert int(first[0]) > 2 and second[0] == "1" and first[2] == second[2]
    main(["cache"])
    assert f"double(x=float32[4]) on {device.name}\n    delay=0: " in capsys.readouterr().out
    main(["cache", "clear", "--tuned"])
    assert capsys.readouterr().out.startswith("Removed 1 tuning result ") and not store.records()


def test_an_edited_kernel_is_searched_again(x, y, monkeypatch):
    def tuned_through(hidden):
        def twice(x, y, block):
            add(x, y)
            hidden["ops"].add.over(N, block=block)(x, y, N, 0.0, 0)

        return counting(twice, block=[32, 64])

    first, edited = (cudakit.module(f"{SOURCE}// version {number}") for number in (1, 2))
    modules = [first, first, edited, edited]
    assert [searches(*tuned_through({"ops": each}), x, y) for each in modules] == [True, False, True, False]
    assert is_added(y, 8)
    tuned, calls = counting(add, block=[32, 64])
    assert searches(tuned, calls, x, y)
    monkeypatch.setattr("tuning_scene.ops", edited)  # As in a notebook
    assert searches(tuned, calls, x, y) and not searches(tuned, calls, x, y)


@pytest.mark.parametrize("way", ["called", "with a hidden kernel", "captured"])
def test_a_stored_choice_repeats_the_warnings_of_its_search(x, y, stream, way):
    hidden = {"add": add}
    function = (lambda x, y, n: hidden["add"](x, y, n=n)) if "hidden" in way else add
    with pytest.warns(RuntimeWarning, match="n=100 is dropped") as first:
        assert searches(*counting(function, n=[N - 1, N]), x, y)
    tuned, calls = counting(function, n=[N - 1, N])
    with pytest.warns(RuntimeWarning) as second, stream.capture() if way == "captured" else nullcontext():
        assert not searches(tuned, calls, x, y)
    assert [str(each.message) for each in second] == [f"A stored search found that {first[0].message}"]
    assert second[0].filename == first[0].filename
    if way != "captured":
        assert not searches(tuned, calls, x, y)  # A second warning would raise.


def test_an_edited_header_changes_a_kernels_digest(tmp_path):
    from cudakit._tuning.code import digest_of

    (tmp_path / "k.cu").write_text('#include "n.h"\n__global__ void k(int* p) { *p = N; }')
    digests = []
    for value in (1, 2, 1):
        (tmp_path / "n.h").write_text(f"#define N {value}")
        digests.append(digest_of(cudakit.module(tmp_path / "k.cu")))
    assert digests[0] == digests[2] != digests[1]


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:50], lambda _: "[]", lambda text: text.replace(": 1,", ": 2,", 1)],
    ids=["cut short", "another shape", "a newer version"],
)
def test_a_damaged_or_newer_record_is_searched_again(x, y, damage):
    assert searches(*counting(add, block=[32, 64]), x, y)
    (path,) = Path(store.folder()).iterdir()
    path.write_text(damage(path.read_text()))
    assert searches(*counting(add, block=[32, 64]), x, y)
    assert not searches(*counting(add, block=[32, 64]), x, y)


def test_results_stored_in_format_1_still_open(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "core/compiler/stored/tuned-1", tmp_path / "tuned")
    monkeypatch.setenv("CUDAKIT_CACHE_DIR", str(tmp_path))
    (record,) = store.records()
    assert store.load(record.key) == record and record.key.arguments == "x=float32[128], y=float32[128]"
    assert record.rows[record.best][0] == "block=32" and "2048" in record.rows[1][2]


def test_a_folder_that_cannot_be_written_costs_only_a_warning(x, y, tmp_path, monkeypatch):
    add(x, y)
    (tmp_path / "tuned").touch()
    monkeypatch.setenv("CUDAKIT_CACHE_DIR", str(tmp_path))
    with pytest.warns(RuntimeWarning, match="cannot be stored"):
        cudakit.tune(block=[32, 64])(add)(x, y)
    assert is_added(y, 2)


class Tile:
    def __init__(self, rows):
        self.rows = rows


@pytest.mark.parametrize(
    "choice",
    [Tile, lambda n: functools.partial(max, n), lambda n: lambda n=n: n, lambda n: ops.fault[n, 1]],
    ids=["a plain object", "a partial", "a lambda's default", "a prepared launch"],
)
def test_stored_results_do_not_serve_other_choices(device, choice):
    found = [
        searches(*counting(lambda option: None, option=[*map(choice, numbers)]))
        for numbers in ((1, 2), (1, 2), (2, 1))
    ]
    assert found == [True, False, True]


def test_functions_among_the_arguments_are_told_apart(device):
    def using(kernel):
        return lambda: kernel

    tuned, calls = counting(lambda operation, block: None, block=[1, 2])
    operations = [
        np.sin,
        np.cos,
        min,
        max,
        using(ops.add),
        using(ops.copy),
        *map(functools.partial, (min, max)),
    ]
    assert all(searches(tuned, calls, each) for each in operations)
    assert not any(searches(tuned, calls, each) for each in (*operations, using(ops.add)))


def test_edited_options_and_constants_are_searched_again(x, y, monkeypatch):
    def tuned_through(hidden):
        return counting(lambda y, block: hidden["ops"].copy[1, N](x, y), block=[32, 64])

    modules = [cudakit.module(SOURCE, define_macro=f"VERSION={number}") for number in (1, 1, 2)]
    assert [searches(*tuned_through({"ops": each}), y) for each in modules] == [True, False, True]
    monkeypatch.setitem(globals(), "N", N - 1)
    assert searches(*tuned_through({"ops": modules[0]}), y)
