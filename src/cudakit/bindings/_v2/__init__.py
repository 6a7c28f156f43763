"""The driver and NVRTC in the style that raises. NVIDIA calls this interface experimental."""
