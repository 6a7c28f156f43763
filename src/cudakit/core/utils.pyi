from cudakit.core._compiler.caching.disk import FileStreamProgramCache as FileStreamProgramCache
from cudakit.core._compiler.caching.keys import make_program_cache_key as make_program_cache_key
from cudakit.core._compiler.caching.stores import InMemoryProgramCache as InMemoryProgramCache
from cudakit.core._compiler.caching.stores import ProgramCacheResource as ProgramCacheResource
