from cudakit.core._native.resource cimport Handle, Resource


cdef class Event(Resource):
    pass


cdef Event new_event(Handle context, options)
cdef Event new_event_in(Handle context, options)
