cmake_minimum_required(VERSION 3.26)
project(cudakit LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -fno-plt")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)
include(cmake/Targets.cmake)
include_directories(generated)

add_subdirectory(src/cudakit/cpu)
add_subdirectory(src/cudakit/bindings)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/*.pyx)
foreach(source IN LISTS sources)
  string(REPLACE ".pyx" "" module ${source})
  string(REPLACE "/" "." module ${module})
  cudakit_cython(${module})
endforeach()
