# What differs by compiler and by operating system.
if(MSVC)
  # The stubs' templates make more sections than an ordinary object file holds.
  add_compile_options(/bigobj /permissive- /utf-8)
  add_compile_definitions(_CRT_SECURE_NO_WARNINGS _CRT_NONSTDC_NO_WARNINGS)
elseif(MINGW)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
  add_compile_definitions(MS_WIN64)  # Python's headers define it only for MSVC.
  add_link_options(-static)  # Python finds none of the compiler's own DLLs.
else()
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -fno-plt")
endif()

if(WIN32)
  add_library(cudakit_platform STATIC src/cudakit/core/_native/platform.cpp)
endif()
