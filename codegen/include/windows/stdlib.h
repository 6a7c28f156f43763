// Stands in for the C library of Windows, from which NVIDIA's headers want only size_t.
#pragma once
#include <stddef.h>
