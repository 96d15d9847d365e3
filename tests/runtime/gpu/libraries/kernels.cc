// Kernels in the simulator's ABI, written by hand so that the runtime is tested without the
// compiler, and with mistakes that the compiler does not make. All arrays are of int32.
#include <coroutine>
#include <cstdint>
#include <cstdlib>

#include "runtime/gpu/sim/abi.h"

namespace hilo::sim {
namespace {

constexpr uint32_t kSites = 8;

int32_t& At(Thread* t, void* base, int64_t index, uint32_t flags, uint32_t site) {
  return *static_cast<int32_t*>(
      t->access(t, static_cast<int32_t*>(base) + index, 4, 4, flags, site));
}
int32_t& Global(Thread* t, int argument, int64_t index, uint32_t kind, uint32_t site) {
  return At(t, reinterpret_cast<void*>(t->arguments[argument]), index, kGlobal | kind, site);
}
int32_t& Shared(Thread* t, int64_t index, uint32_t kind, uint32_t site) {
  return At(t, t->shared, index, kShared | kind, site);
}
int64_t GlobalId(const Thread* t) {
  return int64_t{t->block_id[0]} * t->block_dim[0] + t->thread_id[0];
}

struct Coroutine {
  struct promise_type {
    static void* operator new(size_t bytes, Thread* t) { return t->allocate_frame(t, bytes); }
    static void operator delete(void*) {}
    Coroutine get_return_object() {
      return {std::coroutine_handle<promise_type>::from_promise(*this).address()};
    }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::abort(); }
  };
  void* handle;
};

std::suspend_always Await(Thread* t, Wait wait, uint32_t site) {
  t->wait = wait;
  t->site = site;
  return {};
}

// (a, b, out, factor): out = a * factor + b
void* MultiplyAdd(Thread* t) {
  const int64_t i = GlobalId(t);
  const uint32_t a = Global(t, 0, i, kLoad, 0);
  const uint32_t b = Global(t, 1, i, kLoad, 1);
  Global(t, 2, i, kStore, 2) = static_cast<int32_t>(a * t->arguments[3] + b);
  return nullptr;
}

// (in, out, stride): out[i] = in[i * stride]
void* Gather(Thread* t) {
  const int32_t value = Global(t, 0, GlobalId(t) * t->arguments[2], kLoad, 0);
  Global(t, 1, GlobalId(t), kStore, 1) = value;
  return nullptr;
}

// (counter, predicate, limit): predicate = counter++ < limit
void* CountUp(Thread* t) {
  const bool below = Global(t, 0, 0, kAtomic, 0)++ < static_cast<int32_t>(t->arguments[2]);
  void* predicate = reinterpret_cast<void*>(t->arguments[1]);
  *static_cast<bool*>(t->access(t, predicate, 1, 1, kGlobal | kStore, 1)) = below;
  return nullptr;
}

// (out): the first element gets the number of the block that runs last.
void* LastBlock(Thread* t) {
  Global(t, 0, 0, kStore, 0) = static_cast<int32_t>(t->block_id[0]);
  return nullptr;
}

// (out): copies shared memory that nothing has written.
void* ReadShared(Thread* t) {
  const int32_t value = Shared(t, t->thread_id[0], kLoad, 0);
  Global(t, 0, GlobalId(t), kStore, 1) = value;
  return nullptr;
}

// (in, out, stride, barrier): reverses each block through shared memory. `barrier` is 0 for none, 1
// for one, and 2 for one in each arm of a branch.
Coroutine Reverse(Thread* t) {
  const uint64_t stride = t->arguments[2];
  const uint32_t id = t->thread_id[0];
  const int32_t value = Global(t, 0, GlobalId(t), kLoad, 0);
  Shared(t, id * stride, kStore, 1) = value;
  if (t->arguments[3] != 0) co_await Await(t, Wait::kBarrier, id % t->arguments[3]);
  const int32_t mirrored = Shared(t, (t->block_dim[0] - 1 - id) * stride, kLoad, 2);
  Global(t, 1, GlobalId(t), kStore, 3) = mirrored;
}

// (in, out, lanes): each element becomes the sum over its group of `lanes`.
Coroutine WaveSum(Thread* t) {
  uint64_t sum = Global(t, 0, GlobalId(t), kLoad, 0);
  for (uint32_t distance = 1; distance < t->arguments[2]; distance *= 2) {
    t->value = sum;
    t->source_lane = t->lane ^ distance;
    co_await Await(t, Wait::kShuffle, 0);
    sum += t->value;
  }
  Global(t, 1, GlobalId(t), kStore, 1) = static_cast<int32_t>(sum);
}

// (in, out, order): each thread copies its element to shared memory, and reads that of its
// neighbour. `order` is 0 for a wait and then a barrier, 1 for the other way round, 2 for a wait
// that leaves the copy pending, and 3 for a shuffle in place of the barrier.
Coroutine SwapByCopy(Thread* t) {
  const uint64_t order = t->arguments[2];
  const uint32_t id = t->thread_id[0];
  t->start_copy(t, reinterpret_cast<int32_t*>(t->shared) + id,
                reinterpret_cast<int32_t*>(t->arguments[0]) + id, 4, 4, 0);
  t->commit_copies(t);
  if (order != 1) t->await_copies(t, order == 2);
  co_await Await(t, order == 3 ? Wait::kShuffle : Wait::kBarrier, 0);
  if (order == 1) t->await_copies(t, 0);
  const int32_t value = Shared(t, id ^ 1, kLoad, 2);
  Global(t, 1, id, kStore, 3) = value;
}

// (in, count, sweeps): reads the first `count` sectors of `in`, `sweeps` times.
void* Sweep(Thread* t) {
  for (uint64_t i = 0; i < t->arguments[1] * t->arguments[2]; ++i) {
    Global(t, 0, static_cast<int64_t>(i % t->arguments[1] * 8), kLoad, 0);
  }
  return nullptr;
}

template <Coroutine (*body)(Thread*)>
void* Start(Thread* t) {
  return body(t).handle;
}
void Resume(void* handle) { std::coroutine_handle<>::from_address(handle).resume(); }

}  // namespace

extern "C" const Kernel hilo_sim_multiply_add = {4, 0, 0, kSites, MultiplyAdd, nullptr};
extern "C" const Kernel hilo_sim_gather = {3, 256, 0, kSites, Gather, nullptr};
extern "C" const Kernel hilo_sim_count_up = {3, 0, 0, kSites, CountUp, nullptr};
extern "C" const Kernel hilo_sim_last_block = {1, 0, 0, kSites, LastBlock, nullptr};
extern "C" const Kernel hilo_sim_read_shared = {1, 0, 256, kSites, ReadShared, nullptr};
extern "C" const Kernel hilo_sim_greedy = {1, 0, 56 << 10, kSites, ReadShared, nullptr};
extern "C" const Kernel hilo_sim_reverse = {4, 0, 8192, kSites, Start<Reverse>, Resume};
extern "C" const Kernel hilo_sim_wave_sum = {3, 0, 0, kSites, Start<WaveSum>, Resume};
extern "C" const Kernel hilo_sim_swap_by_copy = {3, 0, 256, kSites, Start<SwapByCopy>, Resume};
extern "C" const Kernel hilo_sim_sweep = {3, 0, 0, kSites, Sweep, nullptr};

}  // namespace hilo::sim
