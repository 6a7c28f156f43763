"""Prints what NVML knows of each GPU, and finds the one that CUDA calls device 0. Needs a GPU."""

from cudakit.core import Device, system

READINGS = {
    "memory used": lambda gpu: f"{gpu.memory_info.used >> 20} of {gpu.memory_info.total >> 20} MiB",
    "busy": lambda gpu: f"{gpu.utilization.gpu}%",
    "clock": lambda gpu: (
        f"{gpu.get_clock('sm').get_current_mhz()} of {gpu.get_clock('sm').get_max_mhz()} MHz"
    ),
    "temperature": lambda gpu: f"{gpu.temperature.get_sensor()} °C",
    "PCIe": lambda gpu: (
        f"generation {gpu.pci_info.current_link_generation} x{gpu.pci_info.current_link_width}"
    ),
    "active NVLinks": lambda gpu: sum(link.state for link in gpu.get_nvlinks()),
    "processes": lambda gpu: [process.pid for process in gpu.compute_running_processes],
}

print("driver", system.get_kernel_mode_driver_version(), "for CUDA", system.get_user_mode_driver_version())
for gpu in system.Device.get_all_devices():
    print(f"{gpu.index}: {gpu.name}, {gpu.uuid}")
    for label, read in READINGS.items():
        try:
            print(f"   {label}: {read(gpu)}")
        except system.NvmlError as error:
            print(f"   {label}: {error}")

gpu = Device(0).to_system_device()
assert gpu.to_cuda_device() is Device(0) and gpu.uuid_without_prefix == Device(0).uuid
print(f"CUDA's device 0 is {gpu.uuid}.")
