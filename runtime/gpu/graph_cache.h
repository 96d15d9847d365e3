// The graphs of one batch, and the decision when to capture another.
//
// A graph holds the addresses that it was captured with, and a loop may go round a few sets of
// them. With `state = step(state)` and no donation, the new state is made while the old one lives:
//
//   run        1       2       3        4        5       6
//   addresses  A to B  B to A  A to B   B to A   A to B  B to A
//   the batch  issued  issued  captured captured replayed replayed
//
// So there is a graph for each recent set. A set is captured only when it comes again, since a
// capture costs more than issuing the batch once.
#ifndef HILO_RUNTIME_GPU_GRAPH_CACHE_H_
#define HILO_RUNTIME_GPU_GRAPH_CACHE_H_

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/gpu/driver.h"

namespace hilo::gpu {

class GraphCache {
 public:
  // The graph for one run of the batch at `addresses`, or none if the caller is to issue it. A set
  // of addresses that is new may displace a graph, so work at the other sets must have finished.
  absl::StatusOr<GraphExec> Find(Driver& driver, std::span<void* const> addresses,
                                 absl::FunctionRef<absl::StatusOr<GraphExec>()> capture);
  absl::Status Clear(Driver& driver);

 private:
  struct Entry {
    std::vector<void*> addresses;
    int64_t issues = 0;
    int64_t replays = 0;
    GraphExec graph{};
  };

  absl::Status DropOldest(Driver& driver);

  std::list<Entry> entries_;  // The latest to be used comes first.
  // Never 0: the first run also lets the libraries allocate, which they may not do in a capture.
  int64_t issues_before_capture_ = 1;
};

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_GRAPH_CACHE_H_
