# Puts a library in a folder of the package: beside its sources in an editable build, else in the wheel.
function(cudakit_place target folder)
  if(SKBUILD_STATE STREQUAL "editable")
    # A generator expression keeps Visual Studio from adding a folder for the configuration.
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_SOURCE_DIR}/src/${folder}>)
  else()
    install(TARGETS ${target} LIBRARY DESTINATION ${folder})
  endif()
endfunction()

# Builds the extension module with a dotted name from C++ sources. The target has the same name.
function(cudakit_extension module)
  string(REPLACE "." "/" path ${module})
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  python_add_library(${module} MODULE WITH_SOABI ${ARGN})
  set_target_properties(${module} PROPERTIES OUTPUT_NAME ${name})
  cudakit_place(${module} ${folder})
endfunction()

# Builds the extension module with a dotted name from its .pyx file.
function(cudakit_cython module)
  string(REPLACE "." "/" path ${module})
  set(source ${PROJECT_SOURCE_DIR}/src/${path}.pyx)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${module}.cpp)
  add_custom_command(
    OUTPUT ${output}
    COMMAND Python::Interpreter -m cython --cplus -3 --depfile ${CYTHON_FLAGS} -I ${PROJECT_SOURCE_DIR}/src
            -X auto_pickle=False,binding=False,embedsignature=True,embedsignature.format=clinic
            ${source} -o ${output}
    DEPENDS ${source}
    DEPFILE ${output}.dep
    VERBATIM)
  cudakit_extension(${module} ${output})
  target_include_directories(${module} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  if(WIN32)
    target_link_libraries(${module} PRIVATE cudakit_platform)
  endif()
endfunction()
