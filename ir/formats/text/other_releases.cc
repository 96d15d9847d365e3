#include "ir/formats/text/other_releases.h"

#include <algorithm>
#include <string>
#include <vector>

#include "ir/formats/near_name.h"

namespace hilo {
namespace {

// Only floats have a choice of order.
void ReadComparisonOrder(Scanner& in, InstructionSpan operands, Attributes& attributes) {
  const size_t start = in.Mark();
  const std::string_view order = in.Word("TOTAL or PARTIAL");
  if (order != "TOTAL" && order != "PARTIAL") {
    in.Fail(start, "the order ", Quoted(order), " is not supported; use TOTAL or PARTIAL");
  } else if (order == "TOTAL" && !operands.empty() && IsFloat(operands[0]->shape().type())) {
    attributes.Set({attr::kComparisonType, std::string("TOTALORDER")});
  }
}

}  // namespace

bool ReadAttributeOfOtherRelease(Scanner& in, std::string_view key, Opcode opcode,
                                 InstructionSpan operands, Attributes& attributes) {
  using enum Opcode;
  const size_t start = in.Mark();
  if (key == "order" && opcode == kCompare) {
    ReadComparisonOrder(in, operands, attributes);
  } else if (key == "is_stable" && opcode == kTopK) {
    in.Boolean();  // Ours is always stable.
  } else if (key == "has_dynamic_root" && opcode == kCollectiveBroadcast) {
    if (in.Boolean()) in.Fail(start, "a collective-broadcast with a dynamic root is not supported");
  } else if (key == "mode" &&
             (opcode == kAllReduce || opcode == kAllReduceStart || opcode == kReduceScatter)) {
    in.Word("a mode");  // It follows from channel_id and use_global_device_ids.
  } else if (key == "is_cross_program_prefetch" && opcode == kCopyStart) {
    if (in.Boolean()) attributes.Set({attr::kCrossProgramPrefetchIndex, int64_t{0}});
  } else if (key == "async_execution_thread" && (opcode == kAsyncUpdate || opcode == kAsyncDone)) {
    in.String();  // It repeats the start's.
  } else {
    return false;
  }
  return true;
}

std::string UnknownOpcodeMessage(std::string_view name) {
  constexpr std::string_view kLater[] = {"collective-reduce", "shuffle"};
  if (std::ranges::count(kLater, name) > 0) {
    return StrCat("the opcode ", Quoted(name), " is not supported: it is newer than Hilo's HLO");
  }
  std::vector<std::string_view> names;
  for (Opcode opcode : AllOpcodes()) names.push_back(Name(opcode));
  return StrCat("unknown opcode ", Quoted(name), DidYouMean(name, names));
}

}  // namespace hilo
