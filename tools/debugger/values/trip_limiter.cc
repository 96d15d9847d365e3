#include "tools/debugger/values/trip_limiter.h"

#include <span>
#include <vector>

#include "runtime/checks/splice.h"
#include "runtime/commands/program.h"
#include "tools/debugger/values/rank_ids.h"

namespace hilo::debug {
namespace {

constexpr char kTarget[] = "hilo.limit_trips";

Executable WithHostCalls(const Executable& executable) {
  Program program = executable.program();
  const std::vector<ShapedSlice> rank_ids = StoreRankIds(program, executable.mesh());
  const SpliceVisitor visit = [&](const Command& command) {
    Splice splice = EnterChildren(command, visit);
    const auto* loop = command.As<WhileCommand>();
    if (loop == nullptr || loop->trip_count) return splice;
    std::vector<ShapedSlice> operands = rank_ids;
    operands.push_back(loop->predicate);
    splice.entered[0].at_end = {
        {CustomCallCommand{kTarget, command.name, operands, {loop->predicate}, true},
         {},
         "limit-trips"}};
    return splice;
  };
  SpliceCommands(program.root, visit);
  return Executable(std::move(program));
}

}  // namespace

TripLimiter::TripLimiter(const Executable& executable) : executable_(WithHostCalls(executable)) {}

absl::Status TripLimiter::StartRun(CustomCallRegistry& custom_calls) {
  if (++runs_ == 2) first_counts_ = counts_;
  counts_.clear();
  return custom_calls.RegisterHostCall(
      kTarget, executable_.options().platform,
      [this](const CustomCallArguments& call) { return AfterCondition(call); });
}

absl::Status TripLimiter::AfterCondition(const CustomCallArguments& call) {
  const std::scoped_lock lock(mutex_);
  std::span<const ArrayView> operands = call.operands;
  const Counts::key_type key(call.backend_config, TakeRank(executable_.mesh(), operands));
  const bool is_beyond = ++counts_[key] > first_counts_[key] && runs_ > 1;
  const uint8_t predicate = *static_cast<const uint8_t*>(operands[0].data);
  *static_cast<uint8_t*>(call.results[0].data) = is_beyond ? 0 : predicate;
  return absl::OkStatus();
}

}  // namespace hilo::debug
