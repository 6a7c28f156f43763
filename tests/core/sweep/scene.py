"""The namespace in which a program of the sweep runs, on either implementation."""

import ast
import ctypes
import importlib
import multiprocessing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from core.sweep.subjects import SOURCE, SUBJECTS, UNSWEPT

RECIPES = SUBJECTS | UNSWEPT
MODULES = ["contextlib", "copy", "ctypes", "dataclasses", "gc", "os", "pickle", "uuid", "weakref"]


class Unavailable(BaseException):
    """A subject cannot be made, so the program that names it says nothing."""


def nothing():
    pass


def closed(resource):
    resource.destroy() if hasattr(resource, "destroy") else resource.close()
    return resource


def speaking(answer):
    return type("Foreign", (), {"__cuda_stream__": lambda self: answer})()


def described(address):
    interface = {"shape": (4,), "typestr": "<f4", "data": (address, False), "version": 3}
    return SimpleNamespace(__cuda_array_interface__=interface)


def properties_of(value):
    names = {*dir(type(value)), *getattr(value, "__dataclass_fields__", ())}
    return sorted(name for name in names if name[0] != "_" and not callable(getattr(type(value), name, None)))


class Implementation:
    """The public names of `cuda.core` or `cudakit.core`. Making one does not start CUDA."""

    def __init__(self, package):
        self.package, self._exporter = package, None
        self.names = {name: importlib.import_module(name) for name in MODULES}
        for suffix in (".typing", ".utils", ".texture", ".graph", ""):
            module = importlib.import_module(f"{package}.core{suffix}")
            self.names |= {name: getattr(module, name) for name in dir(module) if name[0] != "_"}
        self.names.pop("graph", None)
        for name in ("checkpoint", "system"):
            self.names[name] = importlib.import_module(f"{package}.core.{name}")
        helpers = (nothing, closed, speaking, described, properties_of, self.exported, self.recording_memory)
        self.names |= {helper.__name__: helper for helper in helpers}
        self.names |= {"np": np, "CUBIN": Path("kernels.cubin").read_bytes()}
        if package == "cudakit":
            cudakit = importlib.import_module(package)
            self.names |= {"cudakit": cudakit, "SOURCE": SOURCE}
        self.names["c_nothing"] = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None)

    def recording_memory(self):
        class Recording(self.names["MemoryResource"]):
            is_device_accessible, is_host_accessible, device_id, freed = True, False, 0, None

            def deallocate(self, ptr, size, *, stream=None):
                self.freed = size, type(stream).__name__

        return Recording()

    def exported(self, program):
        """The value of a program that another process runs."""
        if self._exporter is None:
            spawning = multiprocessing.get_context("spawn")
            self._exporter, far_end = spawning.Pipe()
            spawning.Process(target=export, args=(self.package, far_end), daemon=True).start()
            far_end.close()
        self._exporter.send(program)
        if problem := self._exporter.recv():
            raise Unavailable(problem)
        return self._exporter.recv()


def export(package, connection):
    implementation, scenes = Implementation(package), []
    implementation.names["Device"](0).set_current()
    try:
        while True:
            program = connection.recv()
            scenes = [*scenes[-3:], Scene(implementation)]  # The importer may still use the last few.
            try:
                message = multiprocessing.reduction.ForkingPickler.dumps(scenes[-1].run(program))
            except (Exception, Unavailable) as error:
                connection.send(repr(error))
            else:
                connection.send(None)
                connection.send_bytes(message)
    except (EOFError, ConnectionError):
        return


class Scene(dict):
    def __init__(self, implementation):
        super().__init__(implementation.names, again=self.again, read=self.read)

    def __missing__(self, name):
        if name not in RECIPES:
            raise KeyError(name)
        self[name] = self.again(name)
        return self[name]

    def again(self, name):
        mine = self.pop("made", None)
        try:
            return self.run(RECIPES[name])
        except Exception as error:
            raise Unavailable(f"{name}: {error!r}") from None
        finally:
            self["made"] = mine

    def read(self, pinned):
        self["stream"].sync()
        return ctypes.string_at(int(pinned.handle), 8) if pinned.size else None

    def run(self, program):
        tree = ast.parse(program)
        last = (
            tree.body.pop().value
            if isinstance(tree.body[-1], ast.Expr)
            else ast.parse("None", mode="eval").body
        )
        exec(compile(tree, "<sweep>", "exec"), self)
        return eval(compile(ast.Expression(last), "<sweep>", "eval"), self)
