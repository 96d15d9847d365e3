// Shrinks a module for as long as it shows a fault.
//
// This is delta debugging over several kinds of edit (edits.h). Each kind is tried on all of its
// places at once, then on halves, on quarters and so on. No kind gets finer while another can still
// remove more, and the search ends when no single edit keeps the fault.
#ifndef HILO_TOOLS_DEBUGGER_REDUCE_REDUCER_H_
#define HILO_TOOLS_DEBUGGER_REDUCE_REDUCER_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "tools/debugger/reduce/candidate.h"

namespace hilo::debug {

// Both get a candidate with the text of its module. An error from either ends the search.
struct ReduceCallbacks {
  std::function<absl::StatusOr<bool>(const Candidate&, const std::string& text)> has_fault;
  // Is told of each smaller candidate that has the fault, so that the search can be interrupted.
  std::function<absl::Status(const Candidate&, const std::string& text)> on_smaller;
};

// `whole` is known to have the fault.
absl::StatusOr<Candidate> Reduce(Candidate whole, const ReduceCallbacks& callbacks);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_REDUCE_REDUCER_H_
