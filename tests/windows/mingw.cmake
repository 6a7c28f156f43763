# Builds for Windows on Linux, against the Python that `make test-windows` has installed.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)

cmake_path(SET python NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build/windows/python)
set(Python_INCLUDE_DIR ${python}/include CACHE PATH "" FORCE)
set(Python_LIBRARY ${python}/libs/python312.lib CACHE FILEPATH "" FORCE)
