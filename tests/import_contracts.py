"""A contract for import-linter that also sees Cython's imports, which it would otherwise pass over."""

import re
from pathlib import Path

from importlinter.contracts.layers import LayersContract

SOURCE = Path(__file__).parent.parent / "src"
IMPORT = re.compile(r" *from (cudakit\S*) c?import (.*)")


class LayersWithCython(LayersContract):
    def check(self, graph, *arguments, **options):
        paths = [*SOURCE.rglob("*.pyx"), *SOURCE.rglob("*.pxd")]
        modules = {path: ".".join(path.relative_to(SOURCE).with_suffix("").parts) for path in paths}
        for module in modules.values():
            graph.add_module(module)
        for path, module in modules.items():
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                for imported in modules_in(line, graph.modules):
                    graph.add_import(
                        importer=module, imported=imported, line_number=number, line_contents=line
                    )
        return super().check(graph, *arguments, **options)


def modules_in(line, known):
    if not (match := IMPORT.fullmatch(line)):
        return set()
    members = (f"{match[1]}.{name.split()[0]}" for name in match[2].split(","))
    return {member if member in known else match[1] for member in members}
