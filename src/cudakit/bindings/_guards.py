"""Stops the well-formed calls that crash NVIDIA's driver. Each fails with the status for an invalid value."""

from __future__ import annotations

from cudakit.bindings import _codecs, _engine
from cudakit.bindings._functions import NATIVE_INPUTS, NATIVE_OUTPUTS, Parameter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from cudakit.bindings._library import Library

# The driver and the runtime use the same numbers.
_INVALID_VALUE, _NOT_INITIALIZED, _JIT_THREADS_PER_BLOCK, _GRAPH_NODE = 1, 3, 1, 4


class _QueryFailed(Exception):
    """Holds the status of a guard's own query. The guarded call fails with it, since it may not be safe."""


def _answer(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise _QueryFailed(int(result[0]))
    return result[1:]


def _is_its_own_child(graph: Any, child: Any) -> bool:
    """The driver would never finish cloning a child that holds the graph at any depth."""
    from cudakit.bindings import driver

    if int(graph) == int(child):
        return True
    count = int(child) and _answer(driver.cuGraphGetNodes(int(child)))[1]
    nodes = _answer(driver.cuGraphGetNodes(int(child), count))[0] if count else []
    nested = (node for node in nodes if _answer(driver.cuGraphNodeGetType(node))[0] == _GRAPH_NODE)
    return any(
        _is_its_own_child(graph, *_answer(driver.cuGraphChildGraphNodeGetGraph(node))) for node in nested
    )


def _holds_its_own_graph(graph: Any, params: Any) -> bool:
    return params.type == _GRAPH_NODE and _is_its_own_child(graph, params.graph.graph)


def _has_no_resources(count: Any) -> bool:
    return int(count) == 0


def _asks_for_no_threads(options: Any, values: Any, count: Any) -> bool:
    return (_JIT_THREADS_PER_BLOCK, 0) in zip(
        _items(options, "i32", int(count)), _items(values, "address", int(count)), strict=True
    )


def _items(given: Any, item: str, count: int) -> list[int]:
    codec = _codecs.basic(item, is_pythonic=False)
    if isinstance(given, _engine.Struct):
        return _codecs.unpack(codec, given, count)
    return [_codecs.convert(codec, given[index]) for index in range(count)]


# By the C name without its prefix and version: the test, and the positions of the arguments that it takes.
_GUARDS: dict[str, tuple[Callable[..., bool], tuple[int, ...]]] = {
    "GraphAddChildGraphNode": (_is_its_own_child, (0, 3)),
    "GraphAddNode": (_holds_its_own_graph, (0, -1)),
    "DevResourceGenerateDesc": (_has_no_resources, (1,)),
    "LibraryLoadData": (_asks_for_no_threads, (1, 2, 3)),
    "LibraryLoadFromFile": (_asks_for_no_threads, (1, 2, 3)),
    **dict.fromkeys(
        ("ModuleLoadDataEx", "LinkCreate", "LinkAddData", "LinkAddFile"), (_asks_for_no_threads, (-2, -1, -3))
    ),
}


def guarded(library: Library, name: str, parameters: list[Parameter], function: Callable[..., Any]) -> Any:
    """Returns the function, with its guard if it needs one."""
    symbol = library.tables.FUNCTIONS[name][0]
    if not (guard := _GUARDS.get(symbol.removeprefix("cuda").removeprefix("cu").partition("_")[0])):
        return function
    import functools

    would_crash, positions = guard
    inputs = [parameter.name for parameter in parameters if parameter.role in NATIVE_INPUTS]
    positions = tuple(position % len(inputs) for position in positions)
    outputs = [None for parameter in parameters if parameter.role in NATIVE_OUTPUTS]

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        given = (*arguments, *map(keywords.get, inputs[len(arguments) :])) if keywords else arguments
        try:
            status = _INVALID_VALUE if would_crash(*map(given.__getitem__, positions)) else 0
        except _QueryFailed as error:
            # Before the driver has started, there is no graph to guard.
            status = 0 if error.args[0] == _NOT_INITIALIZED else error.args[0]
        except Exception:  # The call itself refuses such an argument, and names it.
            status = 0
        if not status:
            return function(*arguments, **keywords)
        return library.fail(status) if library.fail else (library[library.status](status), *outputs)

    return call
