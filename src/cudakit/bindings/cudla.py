"""cuDLA, which runs networks on the deep learning accelerator of a Tegra. A failing call raises CudlaError."""

from __future__ import annotations

from cudakit.bindings import _codecs, _engine, _errors, _library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudakit.bindings._generated import cudla_api as _api
    from cudakit.bindings._generated.cudla_api import *  # noqa: F403


class CudlaError(_errors.StatusError):
    """A call of cuDLA failed. `status` is a value of Status."""

    _statuses = "Status"


_cudla = _library.Library(globals(), "i32", CudlaError._raise)


def check_status(status: int) -> None:
    """Raises CudlaError for any status but a success."""
    if status:
        raise CudlaError(status)


def get_last_error(dev_handle: int) -> int:
    """The status of the device's last asynchronous failure, or 0. It does not raise."""
    try:
        _cudla["_get_last_error"](dev_handle)
    except CudlaError as error:
        return error.status
    return 0


def module_get_attributes(h_module: int, attr_type: int) -> int | list[_api.ModuleTensorDescriptor]:
    """A count of a module's inputs, outputs or statistics, or a descriptor for each of them."""
    kinds, attribute = _cudla["ModuleAttributeType"], _cudla["ModuleAttribute"]()
    counted_by = {
        kinds.INPUT_TENSOR_DESCRIPTORS: kinds.NUM_INPUT_TENSORS,
        kinds.OUTPUT_TENSOR_DESCRIPTORS: kinds.NUM_OUTPUT_TENSORS,
        kinds.OUTPUT_TASK_STATISTICS_DESCRIPTORS: kinds.NUM_OUTPUT_TASK_STATISTICS,
    }
    wanted = kinds(_codecs.convert(_cudla.codec("i32"), attr_type))
    _cudla["_module_get_attributes"](h_module, counted_by.get(wanted, wanted), attribute)
    count: int = attribute.num_input_tensors  # All members of the union start at the same place.
    if wanted not in counted_by:
        return count
    codec = _cudla.codec("ModuleTensorDescriptor")
    attribute.input_tensor_desc = room = _engine.block(count * codec.size)
    _cudla["_module_get_attributes"](h_module, wanted, attribute)
    return _codecs.unpack(codec, room, count)
