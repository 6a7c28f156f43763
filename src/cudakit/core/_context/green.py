"""Green contexts: contexts whose kernels run on only a part of a device, and share its primary context's memory."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from dataclasses import dataclass

from cudakit.bindings import driver

from .._native import cu
from .._native.arguments import wrong_type
from .._native.errors import ArgumentTypeError
from .._native.options import as_options
from .._native.resource import Handle
from .context import Context
from .current import context_of, green_owners, primary_context
from .device_resources import DeviceResourcesType, SMResource, WorkqueueResource, call_for_shares

_WHAT_COMBINES = (
    "a context takes SMResources of one split and one alignment, and at most one WorkqueueResource"
)


@dataclass
class ContextOptions:
    """How to create a green context.

    Attributes:
        resources: SMResources from one split with one `coscheduled_alignment`, and at most one WorkqueueResource.
    """

    resources: DeviceResourcesType


@dataclass(eq=False)
class GreenOwner:
    """Holds a `CUgreenCtx`. It is the parent of each Handle for that context, however the context was found."""

    green: Handle


def create_green_context(device: int, options: object) -> Context:
    if options is None:
        raise ArgumentTypeError(
            "a new context needs its share of the device: pass ContextOptions(resources=[...])"
        )
    resources = as_options(ContextOptions, options).resources
    if not isinstance(resources, Iterable):
        raise wrong_type("resources", "a sequence of an SMResource's groups", resources)
    structs = [_struct_of(share, device) for share in resources]
    if not structs:
        raise ValueError("resources is empty: give a group from Device.resources.sm.split()")
    description = call_for_shares(_WHAT_COMBINES, "cuDevResourceGenerateDesc", structs, len(structs))
    primary_context(
        device
    )  # Otherwise each green context would create the primary one, and destroy it again.
    flags = driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
    owner = GreenOwner(Handle(cu.cuGreenCtxCreate(description, device, flags), "cuGreenCtxDestroy"))
    value = int(cu.cuCtxFromGreenCtx(owner.green.value))
    # The entry is removed before the context is destroyed, so the driver cannot have reused its handle yet.
    green_owners[value] = weakref.ref(owner, lambda _: green_owners.pop(value))
    return Context._of(context_of(value))


def _struct_of(share: object, device: int) -> driver.CUdevResource:
    if not isinstance(share, SMResource | WorkqueueResource):
        raise TypeError(
            f"a resource must be an SMResource or a WorkqueueResource, not {type(share).__name__}"
        )
    if share._device_id != device:
        raise ValueError(f"a resource is of device {share._device_id}, not of device {device}")
    if isinstance(share, SMResource) and not share.sm_count:
        raise ValueError("an SMResource has no multiprocessors: the split left none over")
    return share._struct
