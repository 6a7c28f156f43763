import ctypes
import gc
import struct
import sys
import threading
import weakref

import numpy
import pytest

from cudakit.core import HOST_COPY_FN, host_launch, pack_host_copy_args

HostFn = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def test_functions_run_in_order_on_another_thread_and_are_then_dropped(stream):
    seen, gate = [], threading.Event()

    def last():
        seen.append(threading.get_ident())

    alive = weakref.ref(last)
    host_launch(stream, gate.wait)
    for number in range(100):
        host_launch(stream, lambda number=number: seen.append(number))
    host_launch(stream, last)
    del last
    assert not seen and alive()
    gate.set()
    stream.sync()
    assert seen[:100] == list(range(100)) and seen[100] != threading.get_ident()
    assert alive() is None


def test_a_ctypes_function_gets_an_address_or_a_copy_of_the_bytes(stream):
    seen, gate, data = [], threading.Event(), bytearray(b"abc")
    host_launch(stream, gate.wait)
    host_launch(stream, HostFn(seen.append))
    host_launch(stream, HostFn(seen.append), user_data=1234)
    host_launch(stream, HostFn(lambda address: seen.append(ctypes.string_at(address, 3))), user_data=data)
    data[:] = b"xyz"
    gc.collect()
    gate.set()
    stream.sync()
    assert seen == [None, 1234, b"abc"]


def test_an_exception_is_reported_and_the_stream_carries_on(stream, monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: seen.append(report.exc_type))
    host_launch(stream, lambda: 1 / 0)
    host_launch(stream, lambda: seen.append("next"))
    stream.sync()
    assert seen == [ZeroDivisionError, "next"]


@pytest.mark.parametrize("wrap", [lambda function: function, HostFn], ids=["python", "ctypes"])
def test_a_handle_dropped_in_a_function_is_destroyed_outside_it(stream, wrap):
    from cudakit.core._native.resource import Handle

    threads = []
    cycle = [Handle(1, lambda _: threads.append(threading.get_ident()))]
    names = [cycle]
    cycle.append(cycle)
    del cycle
    host_launch(stream, wrap(lambda *_: (names.clear(), gc.collect(), None)[2]))
    stream.sync()
    assert threads == [threading.get_ident()]


@pytest.mark.cpu
def test_a_handle_dropped_in_another_librarys_function_is_destroyed_later(device, stream, recwarn):
    from cudakit.bindings import driver
    from cudakit.cpu._faults import live_handles

    things = [device.create_stream(), device.create_event(), device.allocate(8, stream=stream)]
    before, function = live_handles(), HostFn(lambda _: things.clear())
    driver.cuLaunchHostFunc(stream.handle, function, 0)
    stream.sync()
    assert {"stream", "event", "pool memory"} <= set(before - live_handles()) and not recwarn.list


@pytest.mark.parametrize(
    ("function", "data", "error"),
    [
        (3, None, TypeError),
        (print, b"x", ValueError),
        (ctypes.CFUNCTYPE(ctypes.c_int)(int), None, TypeError),
        (HostFn(), None, ValueError),
        (HostFn(print), "text", TypeError),
        (HostFn(print), -1, OverflowError),
        (HOST_COPY_FN, None, ValueError),
        (HOST_COPY_FN, b"short", ValueError),
    ],
)
def test_a_bad_function_or_data_is_refused(stream, function, data, error):
    with pytest.raises(error):
        host_launch(stream, function, user_data=data)


def test_the_host_copy_runs_in_stream_order(stream):
    source, target = bytearray(8), numpy.zeros(8, "uint8")
    host_launch(stream, lambda: source.__setitem__(slice(None), b"12345678"))
    host_launch(stream, HOST_COPY_FN, user_data=pack_host_copy_args(target, source, 6))
    stream.sync()
    assert target.tobytes() == b"123456\0\0"


def test_host_copy_arguments_are_three_native_words():
    assert struct.unpack("@PPN", pack_host_copy_args(64, 32, 32)) == (64, 32, 32)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((64, 60, 8), ValueError),
        ((0, 64, 8), ValueError),
        ((bytearray(4), 64, 8), ValueError),
        ((b"12345678", 64, 8), BufferError),
        ((64, ctypes.c_void_p(128), 8), TypeError),
        ((64, numpy.int64(128), 8), TypeError),
        ((64, 128, -1), OverflowError),
        ((2**64, 128, 1), OverflowError),
    ],
)
def test_bad_host_copy_arguments_are_refused(arguments, error):
    with pytest.raises(error):
        pack_host_copy_args(*arguments)


def test_exit_with_functions_running_and_queued_is_quiet(device, run_python):
    done = run_python("""
        import ctypes, threading, time
        from cudakit.core import Device, host_launch
        stream, started = Device().create_stream(), threading.Event()
        host_launch(stream, lambda: (started.set(), time.sleep(0.1), print("finished")))
        for _ in range(200):
            host_launch(stream, lambda: time.sleep(0.01))
            host_launch(stream, ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: time.sleep(0.01)))
        started.wait()
    """)
    assert (done.stdout, done.stderr) == ("finished\n", "")
