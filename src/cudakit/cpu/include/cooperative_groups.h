// Cooperative groups: the grid, the block, and groups within a warp, with their reductions and scans.
#pragma once
#pragma GCC system_header

namespace cooperative_groups {

// A block, or some lanes of a warp.
class thread_group {
 public:
  CUDAKIT_INLINE void sync(CUDAKIT_SITE) const { lanes ? __syncwarp(lanes, site) : __syncthreads(site); }
  CUDAKIT_INLINE unsigned thread_rank() const {
    return lanes ? __popc(lanes & ((1u << cudakit::lane()) - 1)) : cudakit::thread_rank();
  }
  CUDAKIT_INLINE unsigned num_threads() const {
    return lanes ? __popc(lanes) : blockDim.x * blockDim.y * blockDim.z;
  }
  CUDAKIT_INLINE unsigned size() const { return num_threads(); }

  unsigned lanes;  // 0 for the block
};

struct thread_block : thread_group {
  struct arrival_token {};
  // Arriving also waits, which no correct kernel can detect.
  CUDAKIT_INLINE static arrival_token barrier_arrive(CUDAKIT_SITE) {
    return __syncthreads(site), arrival_token{};
  }
  CUDAKIT_INLINE static void barrier_wait(arrival_token&&) {}
  CUDAKIT_INLINE static void sync(CUDAKIT_SITE) { __syncthreads(site); }
  CUDAKIT_INLINE static dim3 group_index() { return blockIdx; }
  CUDAKIT_INLINE static dim3 thread_index() { return threadIdx; }
  CUDAKIT_INLINE static dim3 dim_threads() { return blockDim; }
  CUDAKIT_INLINE static dim3 group_dim() { return blockDim; }
};

struct grid_group {
  using Count = unsigned long long;
  CUDAKIT_INLINE static void sync(CUDAKIT_SITE) { cudakit_sync_grid(site); }
  CUDAKIT_INLINE static bool is_valid() { return cudakit::cudakit_is_cooperative(); }
  CUDAKIT_INLINE static Count block_rank() {
    return blockIdx.x + gridDim.x * (blockIdx.y + Count(gridDim.y) * blockIdx.z);
  }
  CUDAKIT_INLINE static Count num_blocks() { return Count(gridDim.x) * gridDim.y * gridDim.z; }
  CUDAKIT_INLINE static Count thread_rank() {
    return block_rank() * thread_block{}.size() + cudakit::thread_rank();
  }
  CUDAKIT_INLINE static Count num_threads() { return num_blocks() * thread_block{}.size(); }
  CUDAKIT_INLINE static Count size() { return num_threads(); }
  CUDAKIT_INLINE static dim3 block_index() { return blockIdx; }
  CUDAKIT_INLINE static dim3 dim_blocks() { return gridDim; }
  CUDAKIT_INLINE static dim3 group_dim() { return gridDim; }
};

// Its masks and sources count ranks in the group, not lanes of the warp.
struct coalesced_group : thread_group {
  template <class Type> CUDAKIT_INLINE Type shfl(Type value, unsigned rank, CUDAKIT_SITE) const {
    unsigned rest = lanes;
    for (rank %= size(); rank; --rank) rest &= rest - 1;
    return cudakit::shuffle(lanes, value, __builtin_ctz(rest), site);
  }
  template <class Type> CUDAKIT_INLINE Type shfl_up(Type value, unsigned delta, CUDAKIT_SITE) const {
    return shfl(value, thread_rank() - (delta <= thread_rank() ? delta : 0), site);
  }
  template <class Type> CUDAKIT_INLINE Type shfl_down(Type value, unsigned delta, CUDAKIT_SITE) const {
    return shfl(value, thread_rank() + (thread_rank() + delta < size() ? delta : 0), site);
  }
  CUDAKIT_INLINE int any(int vote, CUDAKIT_SITE) const { return __any_sync(lanes, vote, site); }
  CUDAKIT_INLINE int all(int vote, CUDAKIT_SITE) const { return __all_sync(lanes, vote, site); }
  CUDAKIT_INLINE unsigned ballot(int vote, CUDAKIT_SITE) const {
    return ranks_of(__ballot_sync(lanes, vote, site));
  }
  template <class Type> CUDAKIT_INLINE unsigned match_any(Type value, CUDAKIT_SITE) const {
    return ranks_of(__match_any_sync(lanes, value, site));
  }
  template <class Type> CUDAKIT_INLINE unsigned match_all(Type value, int& all_match, CUDAKIT_SITE) const {
    return ranks_of(__match_all_sync(lanes, value, &all_match, site));
  }
  CUDAKIT_INLINE unsigned meta_group_rank() const { return sibling_rank; }
  CUDAKIT_INLINE unsigned meta_group_size() const { return sibling_count; }

  CUDAKIT_INLINE unsigned ranks_of(unsigned some) const {
    unsigned ranks = 0;
    for (; some; some &= some - 1) ranks |= 1u << __popc(lanes & ((some & -some) - 1));
    return ranks;
  }

  unsigned sibling_rank = 0, sibling_count = 1;
};

template <unsigned count, class Parent = void> struct thread_block_tile : thread_block_tile<count> {};
template <unsigned count> struct thread_block_tile<count, void> : coalesced_group {
  static_assert(count <= 32, "the CPU device lacks tiles of more than 32 threads");
  static_assert(count && (count & (count - 1)) == 0, "a tile's size must be a power of two");
  static constexpr unsigned num_threads() { return count; }
  static constexpr unsigned size() { return count; }
  template <class Type> CUDAKIT_INLINE Type shfl_xor(Type value, unsigned mask, CUDAKIT_SITE) const {
    return shfl(value, thread_rank() ^ mask, site);
  }
};

CUDAKIT_INLINE grid_group this_grid() { return {}; }
CUDAKIT_INLINE thread_block this_thread_block() { return {}; }
CUDAKIT_INLINE coalesced_group coalesced_threads(CUDAKIT_SITE) { return {{__activemask(site)}}; }
template <class Group> CUDAKIT_INLINE void sync(const Group& group, CUDAKIT_SITE) { group.sync(site); }

CUDAKIT_INLINE coalesced_group tiled_partition(const thread_group& parent, unsigned count) {
  assert(count && count <= 32 && (count & (count - 1)) == 0);
  unsigned rank = parent.thread_rank(), rest = parent.lanes ? parent.lanes : ~0u, lanes = 0;
  for (unsigned i = 0; rest; ++i, rest &= rest - 1)
    if (i / count == rank % 32 / count) lanes |= rest & -rest;
  return {{lanes}, rank / count, (parent.size() + count - 1) / count};
}
template <unsigned count, class Parent>
CUDAKIT_INLINE thread_block_tile<count, Parent> tiled_partition(const Parent& parent) {
  return {{tiled_partition(parent, count)}};
}
CUDAKIT_INLINE thread_block_tile<1> this_thread() { return tiled_partition<1>(this_thread_block()); }
template <class Label>
CUDAKIT_INLINE coalesced_group labeled_partition(const coalesced_group& parent, Label label, CUDAKIT_SITE) {
  unsigned lanes = __match_any_sync(parent.lanes, label, site);
  unsigned leaders = __ballot_sync(parent.lanes, cudakit::lane() == __builtin_ctz(lanes), site);
  return {{lanes}, unsigned(__popc(leaders & ((lanes & -lanes) - 1))), unsigned(__popc(leaders))};
}
CUDAKIT_INLINE coalesced_group binary_partition(const coalesced_group& parent, bool side, CUDAKIT_SITE) {
  return {{__match_any_sync(parent.lanes, side, site)}, side, 2};
}

template <class Group, class Function, class... Arguments>
CUDAKIT_INLINE void invoke_one(const Group& group, Function&& function, Arguments&&... arguments) {
  if (group.thread_rank() == 0) function(static_cast<Arguments&&>(arguments)...);
}
template <class Function, class... Arguments>
CUDAKIT_INLINE auto invoke_one_broadcast(const coalesced_group& group, Function&& function,
                                         Arguments&&... arguments) {
  decltype(function(static_cast<Arguments&&>(arguments)...)) result{};
  if (group.thread_rank() == 0) result = function(static_cast<Arguments&&>(arguments)...);
  return group.shfl(result, 0);
}

// The words are divided among the group's threads. Each call commits one stage.
template <class Group, class Type, class Count>
CUDAKIT_INLINE void memcpy_async(const Group& group, Type* to, const Type* from, const Count& count) {
  size_t bytes = count, words = (size_t(to) | size_t(from)) % 4 ? 0 : bytes / 4;
  for (size_t i = group.thread_rank(); i < words; i += group.size())
    cudakit::cudakit_copy_async((int*)to + i, 4, (const int*)from + i, 4, nullptr);
  for (size_t i = 4 * words + group.thread_rank(); i < bytes; i += group.size())
    ((char*)to)[i] = ((const char*)from)[i];
  cudakit::cudakit_commit_copies();
}
template <class Group, class Type, class Room, class Count>
CUDAKIT_INLINE void memcpy_async(const Group& group, Type* to, const Room& room, const Type* from,
                                 const Count& count) {
  cooperative_groups::memcpy_async(group, to, from, min(size_t(room), size_t(count)) * sizeof(Type));
}
template <unsigned stages_left, class Group>
CUDAKIT_INLINE void wait_prior(const Group& group, CUDAKIT_SITE) {
  cudakit::cudakit_wait_for_copies(stages_left);
  group.sync(site);
}
template <class Group> CUDAKIT_INLINE void wait(const Group& group, CUDAKIT_SITE) {
  wait_prior<0>(group, site);
}

#define CUDAKIT_OPERATION(name, result) \
  template <class Type> struct name {  \
    CUDAKIT_INLINE Type operator()(Type a, Type b) const { return result; } \
  };
CUDAKIT_OPERATION(plus, a + b) CUDAKIT_OPERATION(less, b < a ? b : a)
CUDAKIT_OPERATION(greater, a < b ? b : a)
CUDAKIT_OPERATION(bit_and, a & b) CUDAKIT_OPERATION(bit_or, a | b) CUDAKIT_OPERATION(bit_xor, a ^ b)

template <class Type, class Operation = plus<Type>>
CUDAKIT_INLINE Type inclusive_scan(const coalesced_group& group, Type value, Operation operation = {},
                                   CUDAKIT_SITE) {
  for (unsigned delta = 1; delta < group.size(); delta *= 2) {
    Type before = group.shfl_up(value, delta, site);
    if (group.thread_rank() >= delta) value = operation(before, value);
  }
  return value;
}
template <class Type, class Operation = plus<Type>>
CUDAKIT_INLINE Type exclusive_scan(const coalesced_group& group, Type value, Operation operation = {},
                                   CUDAKIT_SITE) {
  Type before = group.shfl_up(inclusive_scan(group, value, operation, site), 1, site);
  return group.thread_rank() ? before : Type{};
}
template <class Type, class Operation>
CUDAKIT_INLINE Type reduce(const coalesced_group& group, Type value, Operation operation, CUDAKIT_SITE) {
  return group.shfl(inclusive_scan(group, value, operation, site), group.size() - 1, site);
}

}  // namespace cooperative_groups
