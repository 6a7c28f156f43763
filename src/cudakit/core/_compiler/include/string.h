// Stands in for the C library's header. NVRTC has memcpy and memset built in.
#pragma once
