#include "tools/pjrt/watcher.h"

#include <algorithm>
#include <utility>

#include "ir/status.h"
#include "ir/worklist.h"

namespace hilo::pjrt {
namespace {

using Level = debug::DetectOptions::Level;

// The most memory that the pending finding of `result` may keep alive: enough for the three
// operands of a select, and a chain of small runs. Not tuned.
int64_t MostBytesToKeep(const Buffer& result) { return (1 << 20) + 3 * result.shape().byte_size(); }

// Whether a NaN anywhere in an operand is sure to be in the result.
bool PropagatesEveryNan(const Instruction& x) {
  using enum Opcode;
  constexpr Opcode kPropagating[] = {
      kAbs,    kAdd,     kBroadcast, kConcatenate, kConvert,  kCos,     kCopy,     kDivide,
      kDot,    kExp,     kLog,       kLogistic,    kSin,      kMaximum, kMinimum,  kMultiply,
      kNegate, kReshape, kSqrt,      kRsqrt,       kSubtract, kTanh,    kTranspose};
  return std::ranges::count(kPropagating, x.opcode()) > 0 && x.shape().element_count() > 0 &&
         debug::CanHoldSpecials(x.shape().type());
}

// The finding of an argument whose NaNs are all sure to reach the module's one result, or null. It
// serves for the result too, so that arithmetic on a NaN costs no search. In `x * 2 + y` both
// arguments qualify, and in `where(ok, x, y)` neither does.
std::shared_ptr<PendingFinding> InheritedFinding(const Module& module,
                                                 const PendingFindings& of_arguments) {
  UniqueWorklist<const Instruction*> reaches_result(module.entry()->root());
  while (const Instruction* x = reaches_result.Pop()) {
    if (!PropagatesEveryNan(*x)) continue;
    for (const Instruction* operand : x->operands()) reaches_result.Push(operand);
  }
  for (const Instruction* parameter : module.entry()->parameters()) {
    const std::shared_ptr<PendingFinding>& finding = of_arguments[parameter->parameter_number()];
    if (finding && reaches_result.WasPushed(parameter)) return finding;
  }
  return nullptr;
}

// After a warning the results carry the finding, so that later runs know their NaNs to be old news.
absl::StatusOr<PendingFindings> RaiseNow(RecordedRun run, size_t result_count) {
  const auto finding = std::make_shared<PendingFinding>(std::move(run), /*most_bytes=*/0);
  HILO_RETURN_IF_ERROR(finding->Raise());
  return PendingFindings(result_count, finding->was_raised() ? finding : nullptr);
}

}  // namespace

absl::StatusOr<std::shared_ptr<NanWatcher>> NanWatcher::Create(Backend& backend,
                                                               const LoadedRanks& ranks) {
  std::vector<int> ordinals;
  for (const Device* device : ranks.devices()) ordinals.push_back(device->ordinal);
  HILO_ASSIGN_OR_RETURN(debug::Detector detector,
                        debug::Detector::Create(backend.options(), backend.detect(),
                                                backend.client(), ranks.executable(), ordinals));
  return std::make_shared<NanWatcher>(backend, ranks, std::move(detector));
}

// The debugger knows ranks, and the user knows devices.
absl::StatusOr<debug::Diagnoses> NanWatcher::Search(const debug::Detector::Run& run) const {
  HILO_ASSIGN_OR_RETURN(debug::Diagnoses found, detector_.Search(run));
  if (backend_.topology().devices().size() == 1) return found;
  for (debug::Diagnosis* diagnosis : {&found.nan, &found.inf}) {
    for (auto* origin : {&diagnosis->origin, &diagnosis->fill, &diagnosis->cause}) {
      if (!*origin) continue;
      debug::NonFiniteOrigin& o = **origin;
      if (devices_.size() > 1 && !o.replica && !o.partition) continue;  // The search has failed.
      o.device =
          devices_[executable_.mesh().Rank(o.replica.value_or(0), o.partition.value_or(0))]->id;
    }
  }
  return found;
}

absl::StatusOr<PendingFindings> NanWatcher::Inspect(debug::Detector::Run run,
                                                    const PendingFindings& of_arguments,
                                                    RunChecks::ByRank results) {
  // Only the stack of a program's first call shows whether the program is one of JAX's own.
  if (!has_run_.exchange(true)) FindCallSite();

  HILO_ASSIGN_OR_RETURN(run.seen, detector_.Check(results));
  if (!backend_.detect().Asks(run.seen)) return PendingFindings();
  if (NeedsNoSearch(run.seen, of_arguments)) {
    return PendingFindings(results[0].size(), PendingFinding::AlreadyRaised());
  }
  RecordedRun recorded = {shared_from_this(), std::move(run), of_arguments, FindCallSite()};
  const CallSite& site = recorded.call_site;
  if (site.is_inside_jax || site.is_jax_function) return Defer(std::move(recorded), results);
  return RaiseNow(std::move(recorded), results[0].size());
}

CallSite NanWatcher::FindCallSite() {
  CallSite site = backend_.python().FindCallSite();
  if (site.is_jax_function) is_jax_function_ = true;
  site.is_jax_function = is_jax_function_;
  return site;
}

// A NaN spreads to every later step. So after a warning, a run is searched only if it may fail.
bool NanWatcher::NeedsNoSearch(debug::Specials seen, const PendingFindings& of_arguments) const {
  const auto was_raised = [](const std::shared_ptr<PendingFinding>& finding) {
    return finding && finding->was_raised();
  };
  const bool follows_warning = has_warned_ || std::ranges::any_of(of_arguments, was_raised);
  return follows_warning && !backend_.detect().Asks(Level::kFail, seen);
}

// Each result that holds such a value gets a finding of its own, since the user may read only one.
absl::StatusOr<PendingFindings> NanWatcher::Defer(RecordedRun recorded,
                                                  RunChecks::ByRank results) const {
  const Module& module = executable_.source();
  if (backend_.detect().inf == Level::kOff) {
    if (auto inherited = InheritedFinding(module, recorded.of_arguments)) {
      return PendingFindings{inherited};
    }
  }
  // A later search would call back at a time that the user does not expect.
  const bool can_search_later = !HasInstruction(module, IsCallback);
  PendingFindings findings(results[0].size());
  for (int64_t i = 0; i < std::ssize(results[0]); ++i) {
    if (results[0].size() > 1) {
      HILO_ASSIGN_OR_RETURN(recorded.run.seen, ScanOne(results, i));
    }
    if (!backend_.detect().Asks(recorded.run.seen)) continue;
    recorded.run.result = i;
    const int64_t most_bytes =
        can_search_later ? std::ssize(results) * MostBytesToKeep(results[0][i]) : 0;
    findings[i] = std::make_shared<PendingFinding>(recorded, most_bytes);
  }
  return findings;
}

absl::StatusOr<debug::Specials> NanWatcher::ScanOne(RunChecks::ByRank results, int64_t leaf) const {
  debug::Specials seen;
  if (!debug::CanHoldSpecials(results[0][leaf].shape().type())) return seen;
  for (const std::vector<Buffer>& of_rank : results) {
    HILO_ASSIGN_OR_RETURN(const std::vector<Literal> shard,
                          backend_.client().TransferFromDevice({of_rank[leaf]}));
    seen |= debug::FindSpecials(shard[0]);
  }
  return seen;
}

}  // namespace hilo::pjrt
