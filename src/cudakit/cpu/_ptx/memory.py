"""The C++ for instructions that touch memory. Plain accesses stay plain, so that the checker sees them."""

from __future__ import annotations

from cudakit.cpu._ptx.operands import HELPERS, SITE, TYPES, Instruction, items, read, written

_SCOPES = "cta|cluster|gpu|sys"
_HINTS = r"weak|nc|ca|cs|lu|wb|L1::\w+|L2::\w+"
_MONOTONE = "::cudakit::is_monotone"
# For each operation: the new value, from the old value `a` and the operands, and the flags for the checker.
_ATOMICS = {
    "add": ("a + b", "0"),
    "inc": ("a >= b ? 0 : a + 1", "0"),
    "dec": ("a == 0 || a > b ? b : a - 1", "0"),
    "xor": ("a ^ b", "0"),
    "and": ("a & b", _MONOTONE),
    "or": ("a | b", _MONOTONE),
    "min": ("::min(a, b)", _MONOTONE),
    "max": ("::max(a, b)", _MONOTONE),
    "exch": ("b", "::cudakit::is_lock | ::cudakit::is_exchange"),
    "cas": ("a == b ? c : a", "::cudakit::is_lock"),
}


def _is_shared(instruction: Instruction) -> bool:
    return instruction.take(r"global|local|const|shared(::cta|::cluster)?").startswith("shared")


def _release(instruction: Instruction) -> str:
    return "::__threadfence();" if instruction.take("release|acq_rel") else ""


def _word(name: str) -> str:
    """The C++ integer type that loads and stores a value of this PTX type."""
    kind = TYPES[name]
    return TYPES[name if name[0] == "s" else f"u{kind.bits * kind.parts}"].cpp


def _pack(instruction: Instruction) -> str:
    count = instruction.take("v[248]")[1:] or "1"
    return f"::cudakit::Pack<{_word(instruction.types[0])}, {count}>"


def load(instruction: Instruction) -> str:
    instruction.take(f"{_SCOPES}|{_HINTS}")
    pack = _pack(instruction)
    pointer = f"({pack}*){instruction.address(1, _is_shared(instruction))}"
    is_strong = instruction.take("volatile|relaxed|acquire|mmio|cg|cv")
    code = f"{pack} pack = " + (f"::cudakit::load_afresh({pointer});" if is_strong else f"*{pointer};")
    targets = enumerate(items(instruction.operands[0]))
    return code + " ".join(instruction.scope.assign(target, f"pack.items[{i}]") for i, target in targets)


def store(instruction: Instruction) -> str:
    instruction.take(f"{_SCOPES}|{_HINTS}")
    (name,), pack, fence = instruction.types, _pack(instruction), _release(instruction)
    values = (
        f"({_word(name)}){instruction.scope.bits(each, name)}" for each in items(instruction.operands[1])
    )
    pointer = f"({pack}*){instruction.address(0, _is_shared(instruction))}"
    is_strong = instruction.take("volatile|relaxed|mmio|cg|wt") or fence
    code = f"{fence} {pack} pack = {{{{{', '.join(values)}}}}};"
    return code + (f"::cudakit::store_through({pointer}, pack);" if is_strong else f"*{pointer} = pack;")


def update(instruction: Instruction) -> str:
    """`atom` gives the old value, and `red` does not. A vector is atomic member by member."""
    instruction.take(f"{_SCOPES}|{_HINTS}|relaxed|acquire|noftz|v[248]")
    (name,), first = instruction.types, int(instruction.opcode == "atom")
    kind, word = TYPES[name], _word(name)
    operation = instruction.take("|".join(_ATOMICS))
    formula, meaning = _ATOMICS[operation]
    code = (
        f"{_release(instruction)} auto* at = ({word}*){instruction.address(first, _is_shared(instruction))};"
    )
    for index, operand in enumerate(items(instruction.operands[first + 1])):
        bits = {"a": "old", "b": instruction.scope.bits(operand, name)}
        bits |= {"c": instruction.bits(first + 2, name)} if operation == "cas" else {}
        change = "::cudakit::Bits all = 0;"
        for shift in range(0, kind.bits * kind.parts, kind.bits):
            values = " ".join(f"auto {each} = {read(f'{bits[each]} >> {shift}', name)};" for each in bits)
            change += f" {{ {values} all |= {written(formula, name)} << {shift}; }}"
        target = items(instruction.operands[0])[index] if first else "_"
        old = f"::cudakit::update<{meaning}>(at + {index}, [&]({word} old) {{ {change} return all; }})"
        code += instruction.scope.assign(target, old)
    return code


def fence(instruction: Instruction) -> str:
    instruction.take(r".*")  # __threadfence() is a full fence here, so it covers every variant.
    return "::__threadfence();"


def convert_address(instruction: Instruction) -> str:
    sign = "-" if instruction.take("to") else "+"
    window = "::cudakit::shared_window()" if _is_shared(instruction) else "0"
    return instruction.result(f"{instruction.bits(1)} {sign} {window}")


def is_in_space(instruction: Instruction) -> str:
    space = instruction.take(r"global|local|const|shared(::cta|::cluster)?").partition(":")[0]
    test = {"global": "Global", "local": "Local", "const": "Constant", "shared": "Shared"}[space]
    return instruction.result(f"::__is{test}({instruction.address(1, False)})")


def copy(instruction: Instruction) -> str:
    """`cp.async` with its groups, and the bulk copies that need no tensor map."""
    if not instruction.take("async"):
        raise LookupError
    if instruction.take("bulk"):
        return _copy_in_bulk(instruction)
    if instruction.take("commit_group"):
        return "::cudakit::cudakit_commit_copies();"
    if instruction.take("wait_group"):
        return f"::cudakit::cudakit_wait_for_copies({instruction.bits(0)});"
    if instruction.take("wait_all"):
        return "::cudakit::cudakit_commit_copies(); ::cudakit::cudakit_wait_for_copies(0);"
    if instruction.take("mbarrier") and instruction.take("arrive"):
        count = int(bool(instruction.take("noinc")))
        return (
            f"void* at = {instruction.address(0, _is_shared(instruction))}; ::cudakit::cudakit_tie_copies_to(at);"
            f" ::cudakit::cudakit_mbarrier_arrive(at, {count}, 0, 0);"
        )
    extras = instruction.operands[3 : -1 if instruction.take("L2::cache_hint") else None]
    instruction.take(r"c[ag]|L2::\w+|global|shared(::cta)?")
    size = read_size = instruction.bits(2)
    if extras and instruction.scope.is_predicate(extras[0]):
        read_size = f"{instruction.value(3, 'pred')} ? 0 : {size}"
    elif extras:
        read_size = instruction.value(3, "u32")
    to, source = instruction.address(0, True), instruction.address(1, False)
    return f"::cudakit::cudakit_copy_async({to}, {size}, {source}, {read_size}, nullptr);"


def _copy_in_bulk(instruction: Instruction) -> str:
    if instruction.take("commit_group|wait_group|prefetch"):  # a copy to global memory ends at once
        instruction.take("read|L2.*|global")
        return ""
    is_inward = instruction.take("global|shared::.*") != "global"
    instruction.take("L2::cache_hint|bulk_group|mbarrier::complete_tx::bytes")
    if "global" not in instruction.name or "tensor" in instruction.name:
        raise LookupError
    size, barrier = instruction.value(2, "u32"), instruction.address(3, True) if is_inward else "nullptr"
    to, source = instruction.address(0, is_inward), instruction.address(1, not is_inward)
    code = f"::cudakit::cudakit_copy_async({to}, {size}, {source}, {size}, {barrier});"
    return code + f" ::cudakit::cudakit_mbarrier_arrive({barrier}, 0, 0, -int({size}));" * is_inward


def barrier_in_memory(instruction: Instruction) -> str:
    instruction.take(f"{_SCOPES}|release|acquire|relaxed|noComplete")
    is_shared, operands = _is_shared(instruction), instruction.operands
    if instruction.take("inval"):
        return ""
    if instruction.take("init"):
        return (
            f"::cudakit::cudakit_mbarrier_init({instruction.address(0, is_shared)}, {instruction.bits(1)});"
        )
    if instruction.take("pending_count"):
        return instruction.result(f"{instruction.bits(1)} & 0xfffff")
    if instruction.take("test_wait|try_wait"):
        phase = instruction.bits(2) + ("" if instruction.take("parity") else " >> 63")
        return instruction.result(
            f"::cudakit::cudakit_mbarrier_test({instruction.address(1, is_shared)}, {phase})"
        )
    arrival, counts_bytes = instruction.take("arrive|arrive_drop"), instruction.take("expect_tx|complete_tx")
    at = instruction.address(int(bool(arrival)), is_shared)
    given = instruction.value(-1, "s32") if len(operands) > 1 + bool(arrival) else "1"
    count, size = (str(int(bool(arrival))), given) if counts_bytes else (given, "0")
    dropped, sign = count if arrival == "arrive_drop" else "0", "-" * (counts_bytes == "complete_tx")
    state = f"::cudakit::cudakit_mbarrier_arrive({at}, {count}, {dropped}, {sign}{size})"
    return instruction.result(state) if arrival else f"{state};"


def hint(instruction: Instruction) -> str:
    instruction.take(".*")
    return instruction.result("0") if instruction.opcode == "createpolicy" else ""


def move_matrices(instruction: Instruction) -> str:
    """`ldmatrix` and `stmatrix`."""
    instruction.take("sync|aligned|m8n8|x[124]")
    stores, scope = instruction.opcode == "stmatrix", instruction.scope
    registers = items(instruction.operands[stores])
    values = ", ".join(scope.value(each, "b32") if stores else "0" for each in registers)
    row, is_transposed = (
        instruction.address(not stores, _is_shared(instruction)),
        bool(instruction.take("trans")),
    )
    code = f"unsigned held[] = {{{values}}}; {HELPERS}move_matrices<{int(stores)}>"
    code += f"({row}, held, {len(registers)}, {int(is_transposed)}, {SITE});"
    return code + "".join(scope.assign(each, f"held[{i}]") for i, each in enumerate(registers) if not stores)
