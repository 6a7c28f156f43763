// Stands in for OpenGL's header: only the types that CUDA's interop functions name.
#pragma once
typedef unsigned int GLenum;
typedef unsigned int GLuint;
typedef int GLint;
