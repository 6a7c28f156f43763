cudakit_extension(cudakit.bindings._engine
  engine/codec.cpp engine/field.cpp engine/function.cpp engine/memory.cpp engine/module.cpp engine/pointers.cpp
  engine/thunks.cpp)
# A call crosses three of these files, and should cost what it would in one.
set_target_properties(cudakit.bindings._engine PROPERTIES UNITY_BUILD ON)
target_compile_options(cudakit.bindings._engine PRIVATE -fno-plt)

cudakit_extension(cudakit.bindings._stubs engine/stubs.cpp)
