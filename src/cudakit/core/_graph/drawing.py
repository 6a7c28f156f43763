"""Draws a graph as SVG for notebooks, with no need for Graphviz: rows by depth, and inner graphs in boxes."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter
from html import escape
from typing import TYPE_CHECKING, NamedTuple

from . import nodes
from .node import GraphNode

if TYPE_CHECKING:
    from .definition import GraphDefinition

_MOST_NODES = 500
_LONGEST_LABEL = 60
# In pixels. The font is monospace, so a label's width is known.
_LETTER, _LINE, _PADDING, _GAP = 8, 28, 10, 24

_KERNEL_COLOUR, _MEMORY_COLOUR, _OTHER_COLOUR = "#d5ecc2", "#d3e5f5", "#eeeeee"
_MEMORY_NODES = (nodes.MemcpyNode, nodes.MemsetNode, nodes.AllocNode, nodes.FreeNode)
_WORDS: dict[type[GraphNode], str] = {
    nodes.ChildGraphNode: "child graph",
    nodes.ConditionalNode: "conditional",
    nodes.EmptyNode: "empty",
    nodes.EventRecordNode: "record event",
    nodes.EventWaitNode: "wait for event",
    nodes.FreeNode: "free",
    nodes.IfElseNode: "if | else",
    nodes.IfNode: "if",
    nodes.SwitchNode: "switch",
    nodes.WhileNode: "while",
}


class _Picture(NamedTuple):
    width: int
    height: int
    svg: str

    def at(self, x: int, y: int) -> str:
        return f'<g transform="translate({x} {y})">{self.svg}</g>'


def draw(graph: GraphDefinition) -> str:
    width, height, _ = picture = _graph(graph)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width + 2}" height="{height + 2}" '
        f'font-family="monospace" font-size="13" text-anchor="middle">{picture.at(1, 1)}</svg>'
    )


def _graph(graph: GraphDefinition) -> _Picture:
    addresses = graph._node_addresses()
    if not 0 < len(addresses) <= _MOST_NODES:
        return _box(f"{len(addresses):,} nodes", "white")
    before = {node: list(node.pred) for node in map(graph._node, addresses)}
    depths: dict[GraphNode, int] = {}
    try:
        for node in TopologicalSorter(before).static_order():
            depths[node] = max((depths[earlier] + 1 for earlier in before[node]), default=0)
    except CycleError:
        return _box("its edges make a cycle", "white")
    rows: list[dict[GraphNode, _Picture]] = [{} for _ in range(max(depths.values()) + 1)]
    for node in before:
        rows[depths[node]][node] = _node(node)
    row_widths = [sum(box.width + _GAP for box in row.values()) - _GAP for row in rows]
    boxes, tops, bottoms, y = [], {}, {}, 0
    for row, row_width in zip(rows, row_widths, strict=True):
        x = (max(row_widths) - row_width) // 2
        for node, box in row.items():
            boxes.append(box.at(x, y))
            tops[node], bottoms[node] = (x + box.width // 2, y), (x + box.width // 2, y + box.height)
            x += box.width + _GAP
        y += max(box.height for box in row.values()) + _GAP
    arrows = [
        _arrow(bottoms[earlier], tops[node], skips_rows=depths[node] - depths[earlier] > 1)
        for node in before
        for earlier in before[node]
    ]
    return _Picture(max(row_widths), y - _GAP, "".join(arrows + boxes))


def _arrow(start: tuple[int, int], end: tuple[int, int], *, skips_rows: bool) -> str:
    # Such an edge may pass behind other nodes, so it is dashed to tell it from theirs.
    (x0, y0), (x1, y1), dashes = start, end, ' stroke-dasharray="4"' if skips_rows else ""
    line = f'<path d="M{x0} {y0}C{x0} {y1 - 10} {x1} {y1 - 20} {x1} {y1 - 6}" fill="none" stroke="gray"{dashes}/>'
    return f'{line}<path d="M{x1} {y1}l-4 -7h8z" fill="gray"/>'


def _node(node: GraphNode) -> _Picture:
    if isinstance(node, nodes.ChildGraphNode | nodes.ConditionalNode):
        return _box(_label(node), "white", *map(_graph, node.graph._bodies_of(node._use())))
    is_kernel, is_memory = isinstance(node, nodes.KernelNode), isinstance(node, _MEMORY_NODES)
    return _box(_label(node), _KERNEL_COLOUR if is_kernel else _MEMORY_COLOUR if is_memory else _OTHER_COLOUR)


def _label(node: GraphNode) -> str:
    if isinstance(node, nodes.KernelNode):
        return node._name
    if isinstance(node, nodes.MemcpyNode):
        return f"copy {node.size:,} B"
    if isinstance(node, nodes.MemsetNode):
        return f"fill {node.width * node.height * node.element_size:,} B"
    if isinstance(node, nodes.AllocNode):
        return f"allocate {node.bytesize:,} B"
    if isinstance(node, nodes.HostCallbackNode):
        return f"host: {getattr(node.callback, '__name__', 'function')}"
    return _WORDS.get(type(node), "other")


def _box(label: str, colour: str, *insides: _Picture) -> _Picture:
    label = "".join(filter(str.isprintable, label))
    label = label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
    inner_width = sum(inside.width + _GAP for inside in insides) - _GAP
    width = max(len(label) * _LETTER, inner_width) + 2 * _PADDING
    height = _LINE + max((inside.height + _PADDING for inside in insides), default=0)
    parts = [
        f'<rect width="{width}" height="{height}" rx="6" fill="{colour}" stroke="gray"/>',
        f'<text x="{width // 2}" y="18" fill="black">{escape(label)}</text>',
    ]
    x = (width - inner_width) // 2
    for inside in insides:
        parts.append(inside.at(x, _LINE))
        x += inside.width + _GAP
    return _Picture(width, height, "".join(parts))
