from cudakit.core._native.resource cimport Handle, Resource


cdef class Event(Resource):
    cdef unsigned int _flags


cpdef Event new_event(Handle context, options)
