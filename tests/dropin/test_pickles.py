"""A client's pickles of object code are read by its later runs, with the drop-in or without."""

WRITE = """
import pickle
from cuda.core import ObjectCode
from cuda.core._utils.cuda_utils import ComputeCapability
code = ObjectCode.from_cubin(b"code", name="mine", symbol_mapping={"a": b"b"})
print(pickle.dumps((ComputeCapability(9, 0), code)).hex())
"""
READ = """
import pickle
capability, code = pickle.loads(bytes.fromhex({!r}))
from cuda.core import ObjectCode
from cuda.core._utils.cuda_utils import ComputeCapability
assert type(code) is ObjectCode and type(capability) is ComputeCapability and capability == (9, 0)
assert (code.code, code.code_type, code.name, code.symbol_mapping["a"]) == (b"code", "cubin", "mine", b"b")
"""


def test_the_references_pickle_is_read(run_python, cudakit_run):
    cudakit_run("-c", READ.format(run_python(WRITE).stdout))


def test_the_reference_reads_our_pickle(run_python, cudakit_run):
    run_python(READ.format(cudakit_run("-c", WRITE).stdout))


def test_signatures_survive(device, cudakit_run):
    program = """
import pickle, numpy, pytest, cudakit
from cuda.core import Device, LaunchConfig, Program, launch
Device().set_current()
code = Program('extern "C" __global__ void put(float* x, float a) { *x = a; }', "c++").compile("cubin")
copy = pickle.loads(pickle.dumps(code))
assert copy.symbol_mapping == code.symbol_mapping
put = Device().default_stream, LaunchConfig(grid=1, block=1), copy.get_kernel("put")
launch(*put, x := cudakit.zeros(1, numpy.float32), 3)
assert x.to_numpy() == [3]
with pytest.raises(cudakit.KernelArgumentError, match="float64"):
    launch(*put, cudakit.zeros(1), 3)
"""
    cudakit_run("-c", program)
