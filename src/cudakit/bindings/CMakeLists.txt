cudakit_extension(cudakit.bindings._engine
  engine/codec.cpp engine/field.cpp engine/function.cpp engine/memory.cpp engine/module.cpp engine/pointers.cpp
  engine/platform.cpp engine/thunks.cpp)
# A call crosses three of these files, and should cost what it would in one.
set_target_properties(cudakit.bindings._engine PROPERTIES UNITY_BUILD ON)
set_source_files_properties(engine/platform.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

cudakit_extension(cudakit.bindings._stubs engine/stubs.cpp)
