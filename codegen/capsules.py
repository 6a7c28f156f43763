"""Describes the functions that Cython modules import from the reference's `cy*` modules.

Cython accepts a capsule only if its name is the function's signature, as Cython itself spells it.
"""

import re
from collections import Counter
from collections.abc import Iterable

from clang.cindex import Cursor, Type, TypeKind

from codegen.functions import signature_of
from codegen.library import Library
from codegen.rules import matches

# The signature as Cython spells it, the signature as the engine spells it, and the library's symbol. A fourth
# item, "12", marks a CUDA 12 function that the current module still exports.
Capsule = tuple[str, ...]
Capsules = dict[str, Capsule]

BASIC = {"unsigned long long": "unsigned PY_LONG_LONG", "ssize_t": "Py_ssize_t", "_Bool": "bool"}


def spell(library: Library, ctype: Type) -> str:
    const = "const " * ctype.is_const_qualified()
    if ctype.kind == TypeKind.POINTER:
        target = spell(library, ctype.get_pointee()).rstrip()
        return f"{target}{' ' * (not target.endswith('*'))}*{const}"
    name = re.sub(r"\bconst\b", "", ctype.spelling).strip()
    keyword, _, tag = name.rpartition(" ")
    name = f"{keyword} @{tag}".strip() if matches(library.rules.cython_types, tag) else BASIC.get(name, name)
    return f"{name} {const}" if const else name


def spell_function(library: Library, name: str, cursor: Cursor) -> str:
    listed = ", ".join(spell(library, each.type) for each in cursor.get_arguments()) or "void"
    result = spell(library, cursor.result_type)
    text = f"{result}{' ' * (not result.endswith('*'))}({listed})"
    for functions, (pattern, replacement) in library.rules.cython_spellings.items():
        if re.fullmatch(functions, name):
            text = re.sub(pattern, replacement, text)
    # "@" marks a type that the module declares itself, and that Cython names after it.
    module = f"cy{library.rules.name}"
    return text.replace("@", f"__pyx_t_4cuda_8bindings_{len(module)}{module}_")


def capsules_of(library: Library, older: Capsules) -> Capsules:
    """`older` has CUDA 12's functions, of which the current release still exports a few."""
    rules = library.rules
    found: Capsules = {}
    for c_name, cursor in library.types.headers.functions.items():
        symbol = rules.symbol_to_load(c_name, cursor.spelling)
        if rules.name == "driver" or not matches(rules.skip, c_name):
            spelled = spell_function(library, c_name, cursor)
            found[symbol if rules.raises else c_name] = (spelled, signature_of(cursor), symbol)
    for name, model in rules.cython_extras.items():
        if rules.name == "driver" and model in older:
            found[name] = (*older[model], "12")
        elif model in found:
            found[name] = found[model]
    return found


def stub_counts(*releases: Iterable[Capsules]) -> dict[str, int]:
    """Counts the stubs that each signature needs.

    A process serves only one CUDA release, so this takes the maximum over the releases, not the sum.
    """
    counts: Counter[str] = Counter()
    for modules in releases:
        counts |= Counter(capsule[1] for capsules in modules for capsule in capsules.values())
    return dict(sorted(counts.items()))
