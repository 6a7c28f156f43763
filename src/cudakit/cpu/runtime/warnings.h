// Findings that do not fail a launch.
#pragma once

#include <string>

namespace cudakit::runtime {

// Writes to standard error, once in a process for each message, and keeps it for cudakit_take_warning.
void warn(const std::string& message);

}  // namespace cudakit::runtime
