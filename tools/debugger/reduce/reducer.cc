#include "tools/debugger/reduce/reducer.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/formats/printer.h"
#include "ir/status.h"
#include "tools/debugger/reduce/edits.h"

namespace hilo::debug {
namespace {

class Reducer {
 public:
  Reducer(Candidate whole, const ReduceCallbacks& callbacks)
      : callbacks_(callbacks),
        edits_(GraphEditsFor(*whole.module)),
        best_size_(SizeOf(*whole.module)),
        best_(std::move(whole)) {}

  // The graph shrinks first. A changed value can make the same symptom appear for another reason,
  // which the edits of the graph could then not undo.
  absl::StatusOr<Candidate> Run() && {
    HILO_RETURN_IF_ERROR(ShrinkFully());
    std::ranges::move(ValueEdits(), std::back_inserter(edits_));
    HILO_RETURN_IF_ERROR(ShrinkFully());
    return std::move(best_);
  }

 private:
  absl::Status ShrinkFully() {
    // Coarse edits that failed may succeed once the fine ones are done.
    for (bool has_shrunk = true; std::exchange(has_shrunk, false);) {
      for (size_t pieces = 1; pieces < 2 * MostPlaces();) {
        HILO_ASSIGN_OR_RETURN(const bool shrank, TryEdits(pieces));
        has_shrunk |= shrank;
        if (!shrank) pieces *= 2;
      }
    }
    return absl::OkStatus();
  }

  size_t MostPlaces() const {
    size_t most = 0;
    for (const Edit& edit : edits_) most = std::max(most, edit.count_places(*best_.module));
    return most;
  }

  // Different edits often give the same candidate.
  bool IsNew(const Candidate& candidate, const std::string& text) {
    std::vector<size_t> hashes = {std::hash<std::string>()(text)};
    for (const std::vector<Literal>& rank : candidate.arguments.value_or(run::Arguments())) {
      for (const Literal& argument : rank) hashes.push_back(argument.Hash());
    }
    return tested_.insert(std::move(hashes)).second;
  }

  absl::StatusOr<bool> Try(const Edit& edit, size_t begin, size_t end) {
    Candidate candidate = best_.Clone();
    if (!Apply(edit, begin, end, candidate).ok()) return false;
    const ModuleSize size = SizeOf(*candidate.module);
    if (size >= best_size_) return false;
    const std::string text = Print(*candidate.module);
    if (!IsNew(candidate, text)) return false;
    HILO_ASSIGN_OR_RETURN(const bool has_fault, callbacks_.has_fault(candidate, text));
    if (!has_fault) return false;
    best_ = std::move(candidate);
    best_size_ = size;
    HILO_RETURN_IF_ERROR(callbacks_.on_smaller(best_, text));
    return true;
  }

  // Stops after the first kind of edit that succeeds. It goes backwards, so that a success leaves
  // the places that are still to come where they were.
  absl::StatusOr<bool> TryEdits(size_t pieces) {
    for (const Edit& edit : edits_) {
      size_t end = edit.count_places(*best_.module);
      const auto length = static_cast<size_t>(CeilDiv(end, pieces));
      bool shrank = false;
      while (end > 0) {
        const size_t begin = end - std::min(length, end);
        HILO_ASSIGN_OR_RETURN(const bool accepted, Try(edit, begin, end));
        shrank |= accepted;
        end = accepted ? std::min(begin, edit.count_places(*best_.module)) : begin;
      }
      if (shrank) return true;
    }
    return false;
  }

  const ReduceCallbacks& callbacks_;
  std::vector<Edit> edits_;
  ModuleSize best_size_;
  Candidate best_;
  absl::flat_hash_set<std::vector<size_t>> tested_;
};

}  // namespace

absl::StatusOr<Candidate> Reduce(Candidate whole, const ReduceCallbacks& callbacks) {
  return Reducer(std::move(whole), callbacks).Run();
}

}  // namespace hilo::debug
