// Stands in for EGL's extensions: only the types that CUDA's interop functions name.
#pragma once
typedef void* EGLImageKHR;
typedef void* EGLStreamKHR;
typedef void* EGLSyncKHR;
