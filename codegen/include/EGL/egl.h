// Stands in for EGL's header: only the types that CUDA's interop functions name.
#pragma once
typedef int EGLint;
