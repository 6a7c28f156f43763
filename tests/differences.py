"""Where cudakit deliberately behaves otherwise than the reference. Every differential test reads this.

A test gives each case a label that starts with the module, such as "bindings.driver.cuDeviceGetLuid", and
fails for a differing case that no row matches. A row belongs here only if the reference is wrong or crashes,
which includes refusing a value that has one sensible meaning. The rows of RELEASED are the only exceptions.
docs/compatibility.md has a table row for each, with the same `subject` and `reason`.
"""

import re
from typing import NamedTuple


class Difference(NamedTuple):
    labels: str  # a regular expression for the whole label
    subject: str
    reason: str


def either(*patterns):
    return "|".join(patterns)


def given(kinds, values, outcome=r"it raises \w+", names=r"\S+"):
    """The labels of the bindings' sweeps for these values of a member or a parameter of these kinds."""
    return rf"bindings\.(?:{names}) \((?:\w+ )?(?:counted )?(?:{kinds})\) = (?:{values}): (?:{outcome})"


POINTERS = "address|buffer|data|handle|kernel_arguments"
LISTS = r"an? (empty|short|full|long) (list|tuple|array|ndarray)|one item"
TEXTS = r"a str|bytes|(empty|short|one short|full|full high|non-ASCII) (str|bytes|bytearray)"
INTEGERS = "0|True|-1|a random int|the top bit|all bits|the (least|most) signed|another (enum|handle)"
OTHER_NUMBERS = "a whole float|an int64|a bool_|a float32|a Fraction|a (negative )?fraction"

BINDINGS = [
    Difference(
        either(
            given(POINTERS, "None|a whole float|an int64|a bool_|another handle"),
            given(POINTERS, "-1|the least signed|the top bit|all bits"),
            given("handle|handle class", "a c_void_p"),
        ),
        "an address as `None`, a NumPy integer, a whole float or a handle, and with either sign",
        "takes only some of these, depending on the library",
    ),
    Difference(
        either(
            given("address|buffer", "bytes|an ndarray|a c_int|a c_void_p"),
            given("kernel_arguments", "an ndarray|a c_void_p"),
            given("buffer", "a random int|the most signed"),
            given("buffer", "0|True|another enum", names=r"driver\.cuLogsDumpToMemory\.buffer"),
        ),
        "a buffer where it expects an address, or an address where it expects a buffer",
        "takes only one of the two in some functions and members",
    ),
    Difference(
        either(
            given(r"pointer of [\w ]+|array of (address|handle class|struct)", LISTS),
            given("array of u8", "bytes|a list|an? (empty|short) list"),
            given("address", "a list", names=r"driver\.cuLinkCreate\.options"),
            given(r"[iu]\d+", "a list|a str|bytes|a c_int", names=r"nvml\.GpuFabricClique_v1\.\w+"),
        ),
        "a list, a tuple, an array or a single item for a C array",
        "takes only some of these, or only an address",
    ),
    Difference(
        either(
            given("text|raw|bytes|str", TEXTS),
            given("raw|bytes", "a list|full list|full bytes with a NUL"),
        ),
        "`str` or `bytes` for text, and text that is shorter than its member",
        "takes only one of the two types, and for some members only the full length",
    ),
    Difference(
        either(
            given("struct", "a struct"),
            given("raw", "full bytes with a NUL"),
        ),
        "setting a member such as `CUuuid.bytes` or `nvml.FieldValue.value`",
        "can only read it",
    ),
    Difference(
        either(
            given("enum", ".*", r"reading it back raises ValueError"),
            given("enum", "-1|the top bit|all bits|the least signed|True|an int64"),
            given(
                "enum", ".*", "it raises ValueError", names=r"driver\.cuThreadExchangeStreamCaptureMode\.mode"
            ),
        ),
        "a 32-bit number that an enum lacks, as a newer library may return",
        "stores it, and then raises when it is read",
    ),
    Difference(
        either(
            given("handle class", "-1|the least signed", "it raises OverflowError"),
            given("handle class", f"{INTEGERS}|{OTHER_NUMBERS}", names=r"driver\.cuLogsDumpTo\w+\.iterator"),
            given("u32", f"{INTEGERS}|{OTHER_NUMBERS}", names=r"cudla\.create_device\.flags"),
        ),
        "a negative `CUdevice` in a struct, an int for a log's iterator, or flags for `cudla.create_device`",
        "refuses them before C can judge",
    ),
    Difference(
        either(
            given(
                "text|str|raw|enum|array of struct|pointer of handle class",
                ".*",
                "it raises AttributeError, we another",
            ),
            r"bindings\..*\(raw\) = 3: it crashes",
        ),
        "a wrong value for text, or for a member that it cannot set",
        "fails inside its own code, mostly with `AttributeError`",
    ),
    Difference(
        given("address|array of u8", "bytes|a c_int", r"[\w ]+ differs"),
        "`bytes` or a ctypes number for an address or a byte array, in a struct that takes a length",
        "reads them as a number, though its other structs take them as data",
    ),
    Difference(
        given("text", "bytes with a NUL", "only we raise"),
        "text with a zero byte inside it, for `_v2`",
        "drops the rest of the text in silence",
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
        either(
            r"bindings\..*\(\w+ (counted .*|buffer)\) = (None|0|bytes|a bool_|one item|an? (empty"
            r"|short) (list|array)): only we raise",
            given("kernel_arguments", "bytes|a c_int|a float32|a bool_", "only we raise"),
            r"bindings\..*\(fill buffer\) = (True|another enum): only we raise",
        ),
        "a list or buffer shorter than its count",
        "lets C read or write past its end, for some functions",
    ),
    Difference(
        either(
            r"bindings\.driver\.kernelParams (None|int32) = (<Colour.*>|np\.\w+|c_\w+)(\(.*\))?: it raises TypeError",
            r"bindings\.driver\.kernelParams c_\w+ = (3\.0|np\.\w+\(3(\.0)?\)|a handle): it raises TypeError",
            r"bindings\.driver\.kernelParams (c_float = c_double\(0\.5\)|c_void_p = None): it raises TypeError",
            r"bindings\.driver\.kernelParams (c_byte = 200|c_void_p = -3): it raises OverflowError",
        ),
        "a value in `(values, types)` that fits its type, or a ctypes or NumPy scalar with the type `None`",
        "takes only some classes and one sign for each type",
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

# The wrong values that core's sweep passes.
JUNK = r"(None|2\.5|'text'|b'x'|\[\]|object\(\)|event|buffer|\b0|-1|True|1 << 70)"

CORE = [
    Difference(
        r"core\..*: it crashes",
        "a graph embedded in itself, a float for a kernel's pointer, or too few arguments for a node",
        "crashes, or loses the context",
    ),
    Difference(
        r"core\.(definition|node)\.join\(None\): it raises CUDAError, we UsageError",
        "`None` for a node in `join`",
        "does not check it, and fails in ways that differ between its builds",
    ),
    Difference(
        r"core\.(kernel_node|live_kernel_node)\.update\(.*: it raises CUDAError, we KernelArgumentError"
        # Whether it raises for a node's wrong arguments differs from run to run.
        r"|core\.(kernel_node|live_kernel_node)\.update\(.*args=(?!args\b).*: only we raise"
        r"|core\.launch\(stream, config, kernel, .*: (only we raise|differs|it raises CUDAError, we \w+)",
        "a kernel argument of the wrong type, such as `3.5` or `True` for an `int`",
        "passes its bits unchecked",
    ),
    Difference(
        r"core\..*: it raises AttributeError, we \w+",
        "a wrong class for options, a path or `mr`; sharing a buffer that has no pool",
        "fails inside its own code, with `AttributeError`",
    ),
    Difference(
        r"core\..*(from_handle|from_allocation_handle|deallocate|memcpy|memset|update|addr_hint|speaking)\b.*"
        r"(2\.5|float\(0\)).*: (only we raise|it raises CUDAError, we ArgumentTypeError)",
        "a fraction for an address, or a float for a stream's handle",
        "uses a wrong address",
    ),
    Difference(
        r"core\.(GraphMemoryResource|ObjectCode\.from_cubin|LaunchConfig|legacy_memory\.deallocate|host_launch"
        r"|\w+\.(__dlpack__|callback|complete|debug_dot_print|instantiate|copy_from))\(.*"
        + JUNK
        + ".*: only we raise"
        r"|core\.\w+\.allocate\(64, (device=|peer_access=\[)buffer.*: only we raise"
        r"|core\.sm\.split\(.*(backfill|count)=" + JUNK + ".*: only we raise"
        r"|core\.config\.(priority|shmem_size) = .*: only we raise",
        "a value that means nothing, such as text for a copy's location hint, or a device that does not exist",
        "ignores it, or fails later",
    ),
    Difference(
        r"core\.LaunchConfig\(1, None, 2048\): only we raise"
        r"|core\.device\.create_mipmapped_array\(.*, 20\)\): only we raise",
        "a block or a count of mipmap levels past the limit",
        "fails at the launch, or reports levels that do not exist",
    ),
    Difference(
        r"core\.(Host\(is_numa_current=|LaunchConfig\(.*True|TensorMapDescriptorOptions\(.*\[\]).*: \w+ differs"
        r"|core\.managed\..*: is_numa_current differs",
        "`True` for a size, or another value for a flag",
        "keeps it as it is",
    ),
    Difference(
        r"core\.(closed\(\w+\) == closed\(again\(.*|made = hash\(.*): differs",
        "a closed resource",
        "equals every other closed one, and changes its hash",
    ),
    Difference(
        r"core\.(closed\(buffer\)\.__enter__\(\)|live_kernel_node; executable\.close\(\).*): only we raise",
        "entering a closed buffer, or changing a node of a closed graph",
        "has no effect",
    ),
    Difference(
        r"core\.type\(\w*(node|condition)\)\(\): only we raise"
        r"|core\.(type\(\w*view\)\(\)|StridedMemoryView\(None, -1\)): [\w, ]+ differs",
        "calling a node's class, or `StridedMemoryView()`",
        "makes an object that cannot be used",
    ),
    Difference(
        r"core\.pickle\.loads\(pickle\.dumps\(\w*condition\)\): only we raise",
        "pickling a `GraphCondition`",
        "stores a handle that no other process can use",
    ),
    Difference(
        r"core\.(\w+\.(launch\((cluster_config|foreign)|record\((shared|imported)_event|copy_(from|to)\(other_view).*"
        r"|context\.create_stream\(\)|device\.allocate\(64, stream=foreign\)"
        r"|device\.set_current\(green\); green\.close\(\)"
        r"|device\.create_context\(ContextOptions\(\[dry_sm_part\]\)\)|accessors\.discard\(device\)"
        r"|(weakref\.ref|copy\.copy|pickle\.loads|hash|\[field\.name for )\b.*|.*__enter__\.__name__|\w+ != again.*"
        r"): it raises \w+"
        r"|core\.(copy\.copy|pickle\.loads\(pickle\.dumps)\(shared_event.*: it raises TypeError, we CUDAError",
        "`with`, weak references, other libraries' streams, copies of views, and cudakit's other additions",
        "refuses them",
    ),
    Difference(
        r"core\..*(np\.int64\(|\bfloat\(\d|\(list\().*: it raises \w+"
        r"|core\.((Managed)?Buffer\.from_handle\((None|address, 64, None, stream)|GraphMemoryResource\(None"
        r"|\w+\.allocate\(.*\[None\]|device\.create_stream\(options=StreamOptions\((None|\(1 << 70)|sm\.split\(None"
        r"|config\.(grid = 2|\w+ = None)|launch\(stream, config, kernel, None|Kernel\.from_handle\(kernel\.handle"
        r"|occupancy\.max_potential_block_size\((None|2\.5)|made = builder\.split\(2\.5|LaunchConfig\(.*\[\]"
        r"|Host\(is_numa_current=\[\]|StridedMemoryView\(array, |.*debug_dot_print\(b'"
        r"|sm\.split\(.*(sm_count=0|\(count=2\.5)|(TensorMapDescriptorOptions|view\.as_tensor_map)\(.*[ =](0|True)[,)]"
        r"|ObjectCode\.from_cubin\(.*symbol_mapping=(\[\]|0)|peers\.discard|.* in peers).*: it raises \w+"
        r"|core\.(.*(View|interface|memory)\b.*b'x'.*: it raises BufferError"
        r"|view\.as_tensor_map\(.*=(0|True)[,)].*: it raises TypeError, we ValueError"
        r"|.*memcpy.*b'x'.*: it raises TypeError, we ArgumentRangeError)",
        "a value with one sensible meaning, such as a NumPy integer, a list for a tuple, or `bytes` for a host array",
        "refuses it",
    ),
    Difference(
        r"core\.views\..* array of (>f4|\|S3|datetime64\[s\]|bfloat16|\[.*\]), "
        r"(the view: it raises BufferError|dtype: differs|its export: it raises BufferError, we RuntimeError)",
        "a view of a NumPy array of a type that NumPy cannot export, such as records or bfloat16",
        "refuses it, or keeps only the size of an element",
    ),
    Difference(
        r"core\.sm\.split\(.*backfill=.*: it warns \[\], we \['UserWarning'\]",
        "`backfill` on a driver before CUDA 13.1",
        "ignores it in silence",
    ),
]

# Here the reference is not wrong, but programs written against our first release could rely on what we do.
RELEASED = [
    Difference(
        r"core\.(default_pool|managed_pool|level) == again.*: differs",
        "two objects for one pool or one mipmap level",
        "are unequal, though two for one stream are equal",
    ),
    Difference(
        r"core\.closed\(managed_pool\).*: (differs|it raises RuntimeError)",
        "`close()` on a pool that the whole process shares",
        "closes only that object, and frees nothing",
    ),
    Difference(
        r"core\..*(imported_event|exported\('shared_event).*: (context, device )?differs"
        r"|core\..*(imported|exported\('shared)_pinned_pool.*: (numa_id )?differs",
        "an imported event's `device` and `context`; an imported pool's `numa_id`",
        "gives `None`; gives 0, which it cannot know",
    ),
    Difference(
        r"core\.closed\(\w*event\)\.is_\w+: it raises RuntimeError"
        r"|core\.closed\((surface|texture_object)\)\.resource: differs"
        r"|core\.closed\(node\)\.succ\.discard\(.*: it raises RuntimeError",
        "the flags of a closed event, the `resource` of a closed texture, or the edges of a destroyed node",
        "forgets them",
    ),
    Difference(
        r"core\.launch\(foreign, config, idle\): it warns \['DeprecationWarning'\], we \[\]",
        "another library's stream in `launch`",
        "takes it, with a `DeprecationWarning`",
    ),
]

TEXT_OPTIONS = (
    "name|std|optimization_info|ofast_compile|frandom_seed|ptxas_options|undefine_macro|include_path|pre_include"
    "|time|fdevice_time_trace|create_pch|use_pch|pch_dir|kernels_used|variables_used"
)
NUMBER_OPTIONS = "max_register_count|optimization_level|split_compile(_extended)?|diag_(error|suppress|warn)"

COMPILER = [
    Difference(
        r"compiler\.((c\+\+|link) (name = a path|\w+ = (False|0|no text)|(max_register_count|split_compile) = 32\.0)"
        r"|c\+\+ define_macro = no items|key code = bytes|(\w+|c\+\+ to \w+|ptx to cubin) with extra_sources"
        r"): it raises \w+",
        "a `Path` for `name`, a whole float for a count, `bytes` for a key's code, or `False` or `[]` for no option",
        "refuses them",
    ),
    Difference(
        r"compiler\.((?i:c\+\+ to (ptx|ltoir))|nvvm to \w+ with no_cache): it raises \w+",
        '`"ptx"` with no driver, `"ltoir"` with no `link_time_optimization`, or `no_cache` for NVVM IR',
        "refuses them",
    ),
    Difference(
        r"compiler\.((ptx|nvvm) to \w+|key) with use_bundled_headers: it raises RuntimeError(, we \w+)?",
        "`use_bundled_headers` for PTX, NVVM IR or a cache key, with an NVRTC before 13.3",
        "asks for a newer NVRTC, although NVRTC is not used",
    ),
    Difference(
        r"compiler\.(c\+\+|link) \w+ = false as text: (only we raise|it raises \w+, we OptionTypeError)",
        '`"false"`, `"0"`, `"no"` or `"off"` for a switch',
        "turns it on",
    ),
    Difference(
        rf"compiler\.(c\+\+|link) ({TEXT_OPTIONS}|{NUMBER_OPTIONS}) = [^:]*: "
        r"(only we raise|it raises \w+, we OptionTypeError)",
        "a value of the wrong type for a path, a name or a number, such as `include_path=3`",
        "drops it in silence, or hands its `str()` to the compiler",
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

DIFFERENCES = [*BINDINGS, *CORE, *RELEASED, *COMPILER, *PATHFINDER]
_DECLARED = re.compile("|".join(f"(?:{difference.labels})" for difference in DIFFERENCES), re.DOTALL)


def is_declared(label):
    return bool(_DECLARED.fullmatch(label))
