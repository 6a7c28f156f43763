add_subdirectory(runtime)

add_library(cudakit_cpu MODULE driver/entry_points.cpp)
set_target_properties(cudakit_cpu PROPERTIES INSTALL_RPATH $ORIGIN)
# The driver only keeps the books, so a quick build is worth more than quick code.
target_compile_options(cudakit_cpu PRIVATE -O1 -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(cudakit_cpu PRIVATE cudakit_runtime Threads::Threads)
cudakit_place(cudakit_cpu cudakit/cpu)

# The names of the statuses, for cuGetErrorName.
set(header ${PROJECT_SOURCE_DIR}/generated/driver.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(STRINGS ${header} enumerators REGEX "^  CUDA_(SUCCESS|ERROR_[A-Z0-9_]+) = ")
list(TRANSFORM enumerators REPLACE "^  ([A-Z0-9_]+) = .*" "STATUS(\\1)")
list(JOIN enumerators "\n" cases)
file(CONFIGURE OUTPUT statuses.inc CONTENT "${cases}\n")
target_include_directories(cudakit_cpu PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
