from cudakit.core._compiler.kinds import CompilerBackendType as CompilerBackendType
from cudakit.core._compiler.kinds import ObjectCodeFormatType as ObjectCodeFormatType
from cudakit.core._compiler.kinds import PCHStatusType as PCHStatusType
from cudakit.core._compiler.kinds import SourceCodeType as SourceCodeType
from cudakit.core._device.protocol import IsStreamType as IsStreamType
