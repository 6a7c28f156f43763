// Stands in for VDPAU's header: only the types that CUDA's interop functions name.
#pragma once
typedef unsigned int VdpDevice;
typedef unsigned int VdpVideoSurface;
typedef unsigned int VdpOutputSurface;
typedef unsigned int VdpGetProcAddress(VdpDevice device, unsigned int function_id, void** function_pointer);
