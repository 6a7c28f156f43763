// Stands in for the C library's header. NVRTC has printf built in.
#pragma once
