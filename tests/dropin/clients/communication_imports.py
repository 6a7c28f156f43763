"""nccl4py and nvshmem4py, as far as they go with one GPU and one process."""

import nccl.core
import nvshmem.core

assert callable(nccl.core.get_unique_id) and callable(nvshmem.core.init)
