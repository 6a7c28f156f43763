#pragma once

#include "stream.h"

namespace cudakit::cpu {

OperationPtr record_operation(CUevent event);
OperationPtr wait_operation(CUevent event);

}  // namespace cudakit::cpu
