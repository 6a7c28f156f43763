// Stands in for the C library's header. NVRTC has assert built in.
#pragma once
