"""The multiprocessors and work queues of a device, which can be shared out among green contexts."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Self

from cudakit.bindings import driver
from cudakit.pathfinder._floors import require, supports

from .._native import cu
from .._native.driver import INVALID_RESOURCE_CONFIGURATION, call, driver_version
from .._native.errors import ArgumentRangeError, CUDAError, UsageError
from .._native.options import as_member, as_options
from .devices import capability_of, device_at

if TYPE_CHECKING:
    from .._device.device import Device

_UNEVEN_SPLIT = "an uneven or constrained split of multiprocessors"


class ResourceError(CUDAError, ValueError):
    """The device cannot be shared out as asked. Programs for the reference expect the driver's error for that."""


def call_for_shares(advice: str, name: str, *arguments: object) -> Any:
    """Like `call`. The driver returns the same status for every impossible split, so `advice` is added to its error."""
    try:
        return call(name, *arguments)
    except CUDAError as error:
        if error.status != INVALID_RESOURCE_CONFIGURATION:
            raise
        raise ResourceError(f"{advice}. {error}", error.status, name) from None


class WorkqueueSharingScopeType(StrEnum):
    """Whether a green context shares all the device's work queues, or avoids those of other green contexts."""

    DEVICE_CTX = "device_ctx"
    GREEN_CTX_BALANCED = "green_ctx_balanced"


@dataclass
class SMResourceOptions:
    """How to split multiprocessors. Each field is one value for all groups, or a sequence with one for each.

    Unequal counts, and every field but `count`, need a driver for CUDA 13.1. An older one ignores `backfill`.

    Attributes:
        count: The multiprocessors in each group; its length is the number of groups. None leaves it to the
            driver: all that it can from CUDA 13.1 on, and the smallest group before.
        coscheduled_sm_count: How many of them must lie together, so that a cluster of that size can run.
        preferred_coscheduled_sm_count: How many should lie together where the hardware allows.
        backfill: Whether multiprocessors that lie apart may make up the count.
    """

    count: int | Sequence[int | None] | None = None
    coscheduled_sm_count: int | Sequence[int] | None = None
    preferred_coscheduled_sm_count: int | Sequence[int] | None = None
    backfill: bool | Sequence[bool] = False


@dataclass
class WorkqueueResourceOptions:
    """How to configure work queues. A field that is None is left as it is.

    Attributes:
        sharing_scope: A WorkqueueSharingScopeType, or its value.
        concurrency_limit: How many streams are expected to have work at once; at least 1.
    """

    sharing_scope: WorkqueueSharingScopeType | str | None = None
    concurrency_limit: int | None = None

    def __post_init__(self) -> None:
        if self.sharing_scope is not None:
            self.sharing_scope = as_member(WorkqueueSharingScopeType, self.sharing_scope, "sharing_scope")
        if self.concurrency_limit is not None and self.concurrency_limit < 1:
            raise ValueError(f"concurrency_limit must be at least 1, not {self.concurrency_limit}")


class _Share:
    """A `CUdevResource`: a description, which reserves nothing until a context is made from it."""

    _struct: driver.CUdevResource
    _device_id: int

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(f"Get a {type(self).__name__} from Device.resources.")

    @classmethod
    def _of(cls, struct: driver.CUdevResource, device_id: int) -> Self:
        share = cls.__new__(cls)
        share._struct, share._device_id = struct, device_id
        return share

    @property
    def handle(self) -> int:
        """The address of its `CUdevResource`."""
        return self._struct.getPtr()


class SMResource(_Share):
    """A set of multiprocessors, from `DeviceResources.sm` or `split`."""

    @property
    def sm_count(self) -> int:
        """How many multiprocessors it has."""
        return self._struct.sm.smCount

    # Drivers before CUDA 13 leave the next two at zero, and go by the architecture.
    @property
    def min_partition_size(self) -> int:
        """The fewest multiprocessors that a group can have."""
        return self._struct.sm.minSmPartitionSize or (8 if self._major >= 9 else 4 if self._major == 8 else 2)

    @property
    def coscheduled_alignment(self) -> int:
        """The number of multiprocessors that lie together, of which a group's size is a multiple."""
        return self._struct.sm.smCoscheduledAlignment or (8 if self._major >= 9 else 2)

    @property
    def flags(self) -> int:
        """The `CUdevSmResourceGroup_flags` that it was split with."""
        return self._struct.sm.flags

    @property
    def _major(self) -> int:
        return capability_of(self._device_id).major

    def split(
        self, options: SMResourceOptions | dict[str, Any], *, dry_run: bool = False
    ) -> tuple[list[SMResource], SMResource]:
        """Returns disjoint groups, and the rest. A split reserves nothing, so a `dry_run` has the same result.

        A count is rounded up to a multiple of its `coscheduled_sm_count`, which by default is `coscheduled_alignment`.
        With `backfill` it need only be even.

        Raises:
            ValueError: The groups do not fit.
        """
        requests = _requests_of(as_options(SMResourceOptions, options))
        if (total := sum(count for count, *_ in requests)) > self.sm_count:
            raise ArgumentRangeError(f"{total} multiprocessors were asked for, but there are {self.sm_count}")
        is_plain = {request[:3] for request in requests} == {(requests[0][0], 0, 0)}
        if is_plain and not supports(_UNEVEN_SPLIT, driver_version()):
            if any(backfill for *_, backfill in requests):
                warnings.warn("backfill is ignored by a driver before CUDA 13.1", stacklevel=2)
            size = requests[0][0] or self.min_partition_size
            groups, made, rest = cu.cuDevSmResourceSplitByCount(len(requests), self._struct, 0, size)
            if made < len(requests):
                raise ValueError(
                    f"{len(requests)} groups of {size} were asked for, but only {made} can be made"
                )
        else:
            require(_UNEVEN_SPLIT, driver_version())
            wanted = [self._group_parameters(*request) for request in requests]
            advice = (
                f"groups of {[group.smCount or None for group in wanted]} cannot be made from {self.sm_count} "
                "multiprocessors: ask for fewer, for a smaller and even coscheduled_sm_count, or for backfill"
            )
            groups, rest = call_for_shares(
                advice, "cuDevSmResourceSplit", len(wanted), self._struct, 0, wanted
            )
        return [self._of(group, self._device_id) for group in groups], self._of(rest, self._device_id)

    def _group_parameters(
        self, count: int, together: int, preferred: int, backfill: int
    ) -> driver.CU_DEV_SM_RESOURCE_GROUP_PARAMS:
        group = driver.CU_DEV_SM_RESOURCE_GROUP_PARAMS()
        # The older function rounds by itself, and this one refuses.
        group.smCount = count + -count % (2 if backfill else together or self.coscheduled_alignment)
        group.coscheduledSmCount, group.preferredCoscheduledSmCount = together, preferred
        group.flags = driver.CUdevSmResourceGroup_flags.CU_DEV_SM_RESOURCE_GROUP_BACKFILL if backfill else 0
        return group

    def __repr__(self) -> str:
        return f"<SMResource sm_count={self.sm_count} device={self._device_id}>"


class WorkqueueResource(_Share):
    """The queues through which streams reach a device, from `DeviceResources.workqueue`."""

    @property
    def sharing_scope(self) -> WorkqueueSharingScopeType:
        """Whom the queues are shared with."""
        name = self._struct.wqConfig.sharingScope.name
        return WorkqueueSharingScopeType[name.removeprefix("CU_WORKQUEUE_SCOPE_")]

    @property
    def concurrency_limit(self) -> int:
        """How many streams are expected to have work at once."""
        return self._struct.wqConfig.wqConcurrencyLimit

    @property
    def device(self) -> Device:
        """The device that has the queues."""
        return device_at(self._device_id)

    def configure(self, options: WorkqueueResourceOptions | dict[str, Any]) -> None:
        """Changes what a context that is later made from it gets."""
        chosen, config = as_options(WorkqueueResourceOptions, options), self._struct.wqConfig
        if chosen.sharing_scope is not None:
            name = WorkqueueSharingScopeType(chosen.sharing_scope).name
            config.sharingScope = driver.CUdevWorkqueueConfigScope[f"CU_WORKQUEUE_SCOPE_{name}"]
        if chosen.concurrency_limit is not None:
            config.wqConcurrencyLimit = chosen.concurrency_limit


DeviceResourcesType = Sequence[SMResource | WorkqueueResource]


class DeviceResources:
    """What a device, a context or a stream has of the hardware, from its `resources`."""

    _query: Callable[[int], driver.CUdevResource]
    _device_id: int

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(
            "Get DeviceResources from Device.resources, Context.resources or Stream.resources."
        )

    @classmethod
    def _of(cls, query: Callable[[int], driver.CUdevResource], device_id: int) -> DeviceResources:
        resources = cls.__new__(cls)
        resources._query, resources._device_id = query, device_id
        return resources

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("DeviceResources belong to their process, and cannot be pickled")

    @property
    def sm(self) -> SMResource:
        """Its multiprocessors."""
        return SMResource._of(self._query(driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM), self._device_id)

    @property
    def workqueue(self) -> WorkqueueResource:
        """Its work queues. VersionError unless the driver is for CUDA 13.1 or later."""
        require("a work-queue resource", driver_version())
        struct = self._query(driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_WORKQUEUE_CONFIG)
        return WorkqueueResource._of(struct, self._device_id)


def _requests_of(options: SMResourceOptions) -> list[tuple[int, ...]]:
    """The options' fields for each group, with 0 for what is left to the driver."""
    groups = len(options.count) if isinstance(options.count, Sequence) else 1
    if not groups:
        raise ValueError("count is empty: a split needs at least one group")
    columns = []
    for field in fields(options):
        given = getattr(options, field.name)
        values = given if isinstance(given, Sequence) else [given] * groups
        if isinstance(given, str | bytes) or not all(
            each is None or hasattr(each, "__float__") for each in values
        ):
            raise UsageError(f"{field.name} must be a number, or one for each group, not {given!r}")
        column = [int(value or 0) for value in values]
        if len(column) != groups:
            raise ValueError(f"{field.name} has {len(column)} entries, but count has {groups}")
        if min(column) < 0:
            raise UsageError(f"{field.name} cannot be negative, and is {given}")
        columns.append(column)
    return list(zip(*columns, strict=True))
