"""Where cudakit deliberately behaves otherwise than the reference. Every differential test reads this.

A test gives each case a label that starts with the module, such as "bindings.driver.cuDeviceGetLuid", and
fails for a differing case that no row matches. A row belongs here only if the reference is wrong or crashes.
docs/compatibility.md has a table row for each, with the same `subject` and `reason`.
"""

import re
from typing import NamedTuple


class Difference(NamedTuple):
    labels: str  # a regular expression for the whole label
    subject: str
    reason: str


BINDINGS = [
    Difference(
        r"bindings\..*: it raises \w+",
        "a value with one sensible meaning, such as a tuple for a list or `None` for a null pointer",
        "refuses it",
    ),
    Difference(
        r"bindings\..*: it raises AttributeError, we another|bindings\..*\(raw\) = 3: .*",
        "a wrong value for text, or for a member that it cannot set",
        "fails inside its own code, mostly with `AttributeError`",
    ),
    Difference(
        r"bindings\..* = (a str|bytes|a c_int): (only we raise|.*differs|C receives another)",
        '`"7"` or `b"7"` for a number or an address',
        "parses the digits for some members, and refuses them for others",
    ),
    Difference(
        r"bindings\..*(address|buffer|handle|handle class)\) = a (negative )?([fF]raction"
        r"|float32): only we raise",
        "a fraction for a pointer or a handle",
        "passes a wrong address",
    ),
    Difference(
        r"bindings\..*(address|buffer)\) = a (float32|bool_): .*|bindings\..*(kernel_arguments"
        r"|[ds][sr][tc]s \(address)\) = an int64: .*",
        "a NumPy scalar for `void*`",
        "takes a float's value as an address, and an integer as a list of kernel parameters",
    ),
    Difference(
        r"bindings\..*\((in |update )?(counted )?pointer of [\w ]+\) = (None|a str|bytes"
        r"|a list): it crashes|bindings\..*\((versioned )?struct\) = (None|a str|bytes|3): it crashes",
        "`None` or another class for a struct, or in a list of structs or handles",
        "crashes",
    ),
    Difference(
        r"bindings\..*: through _ptr differs",
        "a list member of a struct made with `_ptr=`",
        "is always empty",
    ),
    Difference(
        r"bindings\..*\(\w+ (counted .*|buffer)\) = (None|0|bytes|a bool_|one item|an? (empty"
        r"|short) (list|array)): only we raise",
        "a list or buffer shorter than its count",
        "lets C read or write past its end, for some functions",
    ),
    Difference(
        r"bindings\.driver\.kernelParams .*wraps",
        "an integer too large for its type in `(values, types)`",
        "wraps round",
    ),
    Difference(
        r"bindings\.driver\.kernelParams c_void_p = a handle.*",
        "a handle with the type `c_void_p` in `(values, types)`",
        "passes the host address of the Python object",
    ),
    Difference(
        r"bindings\..*(driver\.(cu)?(Memcpy3DPeer|memcpy_3d_peer|TensorMap|tensor_map_"
        r"|\w*[sS]et_?[aA]ttribute)\w*\.\w+ \(in pointer of struct\) = (None|an empty list)"
        r"|\(in natural\) = .*): .*",
        "`None` for a struct that the driver does not check, or a negative number that it uses as an index",
        "crashes in the driver",
    ),
    Difference(
        r"bindings\.aliasing",
        "a handle read from a struct",
        "changes when the member is next set",
    ),
    Difference(
        r"bindings\.equality",
        "`CUdeviceptr(1) == CUdeviceptr(1)`",
        "is false, though true for streams",
    ),
    Difference(
        r"bindings\.typedefs",
        "two C names of one struct, such as `CUmemLocation` and `CUmemLocation_st`",
        "has two classes, and refuses one for the other",
    ),
    Difference(
        r"bindings\.cython_arrays",
        "a list of numbers from NVML, cuDLA or `_v2`",
        "gives Cython's array, which neither prints nor compares by its items",
    ),
    Difference(
        r"bindings\.shared_byte",
        "a one-byte `bytes` for C to fill, such as an empty log's",
        "overwrites Python's shared object",
    ),
    Difference(
        r"bindings\.driver\.cuDeviceGetLuid",
        "`cuDeviceGetLuid`",
        "cuts the 8 bytes at a NUL",
    ),
    Difference(
        r"bindings\.driver\.cuTexRef[GS]etBorderColor",
        "`cuTexRefGetBorderColor`, `cuTexRefSetBorderColor`",
        "passes one float where C uses four",
    ),
    Difference(
        r"bindings\.driver\.cuGLGetDevices",
        "`cuGLGetDevices`",
        "gives C room for one device, whatever the count",
    ),
    Difference(
        r"bindings\.driver\.CUmemDecompressParams\w*(\.dstActBytes.*)?",
        "`CUmemDecompressParams.dstActBytes`",
        "treats the pointer as a 32-bit number",
    ),
    Difference(
        r"bindings\.nvrtc\.nvrtcSetFlowCallback\.callback .*",
        "a ctypes callback for `nvrtcSetFlowCallback`",
        "passes the address of its pointer, which C then jumps to",
    ),
    Difference(
        r"bindings\._v2\.driver\.(tex_object_get_texture_desc|TextureDesc_v1\.address_mode.*)",
        "`_v2.driver.TextureDesc_v1.address_mode`",
        "treats its 32-bit items as 64-bit ones",
    ),
    Difference(
        r"bindings\.cufile\.use_count",
        "`cufile.use_count`",
        "drops the result",
    ),
    Difference(
        r"bindings\.nvml\.device_get_gsp_firmware_version",
        "`nvml.device_get_gsp_firmware_version`",
        "gives the first character's code",
    ),
    Difference(
        r"bindings\.nvml\.vgpu_type_get_name",
        "`nvml.vgpu_type_get_name`",
        "keeps the buffer's padding",
    ),
    Difference(
        r"bindings\.nvml\.(device_get_gpu_fabric_info_v4|GpuFabricInfo_v4(\.cliques.*)?)",
        "`nvml.GpuFabricInfo_v4.cliques`",
        "shows only the first clique",
    ),
    Difference(
        r"bindings\.nvml\.gpu_instance_get_vgpu_type_creatable_placements",
        "`nvml.gpu_instance_get_vgpu_type_creatable_placements`",
        "counts the ids by their size",
    ),
    Difference(
        r"bindings\.nvml\.device_(set_(clock_offsets|nvlink_device_low_power_threshold|hostname_v1)"
        r"|power_smoothing_\w+|read_write_prm_v1)",
        "a struct that some of NVML's setters take",
        "leaves its version or other bytes unset",
    ),
]

CORE = []

COMPILER = [
    Difference(
        r"compiler\..*: it raises \w+",
        'an option or target with one sensible meaning, such as a `Path` for `name`, or `"ptx"` with no driver',
        "refuses it",
    ),
    Difference(
        r"compiler\.(c\+\+|link|key) \w+ = [^:]*: (only we raise|it raises \w+, we (OptionType|Value)Error)",
        'an option\'s value of the wrong type, such as `debug="false"` or `include_path=3`',
        "takes it as true, drops it, or hands its `str()` to the compiler",
    ),
    Difference(
        r"compiler\.link (kernels|variables)_used = a pair: differs",
        "a tuple for `kernels_used` or `variables_used`",
        "drops it",
    ),
    Difference(
        r"compiler\.key with link_time_optimization: only we raise",
        "a cache key for a cubin with `link_time_optimization`",
        "gives a key for an empty result",
    ),
    Difference(
        r"compiler\.an entry larger than the cache: differs",
        "an entry that is larger than its cache",
        "drops every other entry too",
    ),
]

PATHFINDER = []

DIFFERENCES = [*BINDINGS, *CORE, *COMPILER, *PATHFINDER]
_DECLARED = re.compile("|".join(f"(?:{difference.labels})" for difference in DIFFERENCES), re.DOTALL)


def is_declared(label):
    return bool(_DECLARED.fullmatch(label))
