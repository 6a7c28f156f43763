from cudakit.core._texture.arrays import MipmappedArray as MipmappedArray
from cudakit.core._texture.arrays import OpaqueArray as OpaqueArray
from cudakit.core._texture.descriptor import ResourceDescriptor as ResourceDescriptor
from cudakit.core._texture.objects import SurfaceObject as SurfaceObject
from cudakit.core._texture.objects import TextureObject as TextureObject
from cudakit.core._texture.options import MipmappedArrayOptions as MipmappedArrayOptions
from cudakit.core._texture.options import OpaqueArrayOptions as OpaqueArrayOptions
from cudakit.core._texture.options import TextureObjectOptions as TextureObjectOptions
