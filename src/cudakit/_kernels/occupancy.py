"""How many of a kernel's blocks a multiprocessor holds, worked out with no GPU. The figures are cuda_occupancy.h's."""

from __future__ import annotations

from typing import NamedTuple, Self

WARP = 32
_REGISTERS = 65536
_REGISTER_UNIT = 256  # A warp gets a multiple of it, from one of the partitions.
_PARTITIONS = 4


class _Multiprocessor(NamedTuple):
    threads: int
    blocks: int
    shared_kib: int
    barriers: int = 0  # Before Hopper, they limit nothing.


_BY_CAPABILITY = {
    capability: multiprocessor
    for capabilities, multiprocessor in {
        (50, 53, 60, 62): _Multiprocessor(2048, 32, 64),
        (52, 61, 70, 72): _Multiprocessor(2048, 32, 96),
        (75,): _Multiprocessor(1024, 16, 64),
        (80,): _Multiprocessor(2048, 32, 164),
        (86, 88): _Multiprocessor(1536, 16, 100),
        (87,): _Multiprocessor(1536, 16, 164),
        (89,): _Multiprocessor(1536, 24, 100),
        (90, 100, 103): _Multiprocessor(2048, 32, 228, 64),
        (101, 110): _Multiprocessor(1536, 24, 228, 24),
        (107,): _Multiprocessor(1024, 16, 228, 16),
        (120, 121): _Multiprocessor(1536, 24, 100, 24),
    }.items()
    for capability in capabilities
}


class Occupancy(float):
    """The share of a multiprocessor's threads that a launch can keep resident, from 0 to 1.

    Attributes:
        blocks: How many of its blocks a multiprocessor holds at once.
        limit: What prevents more, such as "registers" or "shared memory". It is "" if all the threads are used.
    """

    blocks: int
    limit: str

    @classmethod
    def _of(cls, share: float, blocks: int, limit: str) -> Self:
        made = cls(share)
        made.blocks, made.limit = blocks, limit
        return made


def is_known(capability: int) -> bool:
    return capability in _BY_CAPABILITY


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def occupancy_of(
    capability: int, block: int, most_threads: int, registers: int, shared: int, barriers: int
) -> Occupancy:
    if not is_known(capability):
        raise ValueError(
            f"the limits of sm_{capability} are not known: ask the device with kernel.kernel.occupancy"
        )
    has, warps = _BY_CAPABILITY[capability], _round_up(block, WARP) // WARP
    partitions = 2 if capability == 60 else _PARTITIONS
    # Since Ampere, the system takes 1 KiB for each block.
    shared = _round_up(shared + 1024, 128) if capability >= 80 else _round_up(shared, 256)
    warps_in_partition = _REGISTERS // partitions // _round_up(max(registers, 1) * WARP, _REGISTER_UNIT)
    limits = {
        "the block's size": has.threads // WARP // warps if block <= 1024 else 0,
        "launch bounds": has.blocks if block <= most_threads else 0,
        "the number of blocks": has.blocks,
        "registers": warps_in_partition * partitions // warps,
        "shared memory": has.shared_kib * 1024 // max(shared, 1),
        "barriers": has.barriers // barriers if has.barriers and barriers else has.blocks,
    }
    blocks = min(limits.values())
    reasons = [name for name, most in limits.items() if most == blocks]
    if blocks == has.blocks or block > 1024:
        reasons = ["the number of blocks" if blocks else "the block's size"]
    share = blocks * warps * WARP / has.threads
    return Occupancy._of(share, blocks, " and ".join(reasons) if share < 1 else "")
