"""cuDLA needs a Tegra, so a small library of our own stands in for it, under both implementations."""

import subprocess

import pytest

MOCK = """
#include <stdint.h>
#include <stdio.h>
struct descriptor { char name[81]; uint64_t size, n, c, h, w; uint8_t formats[5]; uint32_t stride[8]; };
union attribute { uint32_t count; struct descriptor* descriptors; };
struct task { void* module; uint64_t** outputs; uint32_t output_count, input_count; uint64_t** inputs; };

int cudlaModuleGetAttributes(void* module, int kind, union attribute* attribute) {
  if (kind == 0 || kind == 1 || kind == 4) return attribute->count = kind == 0 ? 2 : 1, 0;
  for (int i = 0; i < (kind == 2 ? 2 : 1); ++i) {
    sprintf(attribute->descriptors[i].name, "tensor %d of %d", i, kind);
    attribute->descriptors[i].size = 100 + i, attribute->descriptors[i].stride[7] = 9;
  }
  return 0;
}
int cudlaSubmitTask(void* device, const struct task* task, uint32_t count, void* stream, uint32_t flags) {
  *task->outputs[0] = *task->inputs[0] + *task->inputs[task->input_count - 1];
  return 0;
}
int cudlaGetLastError(void* device) { return 0x40000003; }
int cudlaDestroyDevice(void* device) { return 8; }
"""
PROGRAM = """
import ctypes, numpy
ctypes.CDLL({mock!r})
from {package}.bindings import cudla

for kind in cudla.ModuleAttributeType:
    found = cudla.module_get_attributes(1, kind)
    print(found if isinstance(found, int) else [(d.name, d.size_, int(d.stride[7])) for d in found])
data, task = numpy.array([3, 4, 0], "u8"), cudla.Task()
task.input_tensor, task.output_tensor = [data.ctypes.data, data.ctypes.data + 8], [data.ctypes.data + 16]
cudla.submit_task(1, task, 1, 0, 0)
print(data[2], cudla.Status(cudla.get_last_error(1)).name)
try:
    cudla.destroy_device(1)
except cudla.CudlaError as error:
    print(error.status)
"""


@pytest.fixture
def mock(tmp_path):
    path = tmp_path / "libcudla.so.1"
    command = ["gcc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-xc", "-"]
    subprocess.run(command, input=MOCK, text=True, check=True)
    return str(path)


def test_a_program_prints_what_it_does_with_the_reference(run_python, mock):
    mine, reference = (
        run_python(PROGRAM.format(mock=mock, package=name)).stdout for name in ("cudakit", "cuda")
    )
    assert mine == reference
    assert "('tensor 1 of 2', 101, 9)" in mine and mine.endswith("7 ERROR_DLA_ERR_NO_MEM\n8\n")
