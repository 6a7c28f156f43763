// Times a process's first repeated launches on both routes, since which is faster depends on the driver and the host.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

class RouteTrial {
 public:
  static long long now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

  // The routes take turns in runs, because the first launch after a change of route is slower.
  bool is_graphs_turn() const { return (times_[0].size() + times_[1].size()) / run % 2; }
  void note(bool is_graph, long long time) { times_[is_graph].push_back(time); }
  bool is_over() const { return times_[0].size() >= samples && times_[1].size() >= samples; }

  // When the GPU's queue is full, both routes take as long as a kernel. The margin gives such a tie to the graph.
  bool is_graph_slower() { return median(times_[1]) > 1.05 * median(times_[0]); }

 private:
  static constexpr size_t run = 16, samples = 3 * run;

  static long long median(std::vector<long long>& times) {
    std::nth_element(times.begin(), times.begin() + times.size() / 2, times.end());
    return times[times.size() / 2];
  }

  std::vector<long long> times_[2];
};
