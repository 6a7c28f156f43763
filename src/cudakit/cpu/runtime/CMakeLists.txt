add_library(cudakit_runtime SHARED
            async_copies.cpp barriers.cpp block.cpp checker.cpp faults.cpp fiber.cpp global_races.cpp hooks.cpp
            image.cpp launch.cpp matrices.cpp services.cpp shadow.cpp shared_races.cpp textures.cpp warnings.cpp)
target_link_libraries(cudakit_runtime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Its threads and its signal handlers outlive any dlclose.
target_link_options(cudakit_runtime PRIVATE -Wl,-z,nodelete -Wl,-Bsymbolic-functions)
# Fibers switch stacks behind the back of a shadow stack.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(cudakit_runtime PRIVATE -fcf-protection=none)
endif()
cudakit_place(cudakit_runtime cudakit/cpu)
# Sanitizers cannot follow its switches between stacks.
target_compile_options(cudakit_runtime PRIVATE -fno-sanitize=all)
