// Stands in for the C library's header. NVRTC has malloc, free and abs built in.
#pragma once
