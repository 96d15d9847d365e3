#include "passes/expand/send_recv.h"

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "ir/builder.h"
#include "ir/status.h"
#include "ir/worklist.h"

namespace hilo {
namespace {

constexpr std::string_view kPairsKey = "_xla_send_recv_source_target_pairs";

std::string UserName(const Instruction& x) { return x.origins()[0]->instruction; }

// The attribute is text, such as {{0,1},{1,2}}.
absl::StatusOr<Int64Lists> PairsOf(const Instruction& half) {
  for (const auto& [key, text] : half.Get(attr::kFrontendAttributes)) {
    if (key != kPairsKey) continue;
    Int64Lists pairs;
    for (const auto word : absl::StrSplit(text, absl::ByAnyChar("{}, \""), absl::SkipEmpty())) {
      if (pairs.empty() || pairs.back().size() == 2) pairs.emplace_back();
      if (!absl::SimpleAtoi(word, &pairs.back().emplace_back())) pairs.back().clear();
      if (pairs.back().empty()) break;
    }
    if (pairs.empty() || pairs.back().size() == 2) return pairs;
    return InvalidArgument(UserName(half), ": ", text, " is not a list of pairs of ranks");
  }
  return Unimplemented(UserName(half), ": ", half.opcode(), " is not supported without the ",
                       "frontend attribute ", kPairsKey);
}

absl::StatusOr<Instruction*> DoneOf(const Instruction& half) {
  const Opcode done = half.is(Opcode::kSend) ? Opcode::kSendDone : Opcode::kRecvDone;
  if (!half.is_root() && half.uses().size() == 1 && half.uses()[0].user->is(done)) {
    return half.uses()[0].user;
  }
  return Unimplemented(UserName(half), ": ", half.opcode(), " is supported only if its ", done,
                       " is in the same computation, and is its one user");
}

bool DependsOn(const Instruction& x, const Instruction& other) {
  UniqueWorklist<const Instruction*> pending(&x);
  while (const Instruction* next = pending.Pop()) {
    for (const Instruction* operand : next->operands()) pending.Push(operand);
    for (const Instruction* earlier : next->control_predecessors()) pending.Push(earlier);
  }
  return pending.WasPushed(&other);
}

struct Exchange {
  Instruction* send = nullptr;
  Instruction* recv = nullptr;
  Int64Lists pairs;
  bool recv_is_first = false;
};

absl::StatusOr<std::vector<Exchange>> MatchHalves(const Computation& computation) {
  std::vector<Exchange> exchanges;
  // By pairs and shape, the exchanges that have one half so far. All of a list lack the same one.
  std::map<std::pair<Int64Lists, std::string>, std::deque<size_t>> open;
  for (Instruction* half : computation.PostOrder()) {
    const bool is_send = half->is(Opcode::kSend);
    if ((!is_send && !half->is(Opcode::kRecv)) || half->Get(attr::kIsHostTransfer)) continue;
    HILO_ASSIGN_OR_RETURN(const Int64Lists pairs, PairsOf(*half));
    const auto slot = is_send ? &Exchange::send : &Exchange::recv;
    std::deque<size_t>& waiting =
        open[{pairs, half->shape().element(0).WithoutLayouts().ToString()}];
    if (!waiting.empty() && exchanges[waiting.front()].*slot == nullptr) {
      exchanges[waiting.front()].*slot = half;
      waiting.pop_front();
    } else {
      waiting.push_back(exchanges.size());
      exchanges.emplace_back(Exchange{.pairs = pairs, .recv_is_first = !is_send}).*slot = half;
    }
  }
  for (const Exchange& exchange : exchanges) {
    if (exchange.send != nullptr && exchange.recv != nullptr) continue;
    const Instruction& half = exchange.send != nullptr ? *exchange.send : *exchange.recv;
    return Unimplemented(UserName(half), ": this ", half.opcode(), " has no ",
                         exchange.send != nullptr ? "recv" : "send",
                         " with the same pairs and shape in its computation");
  }
  return exchanges;
}

Instruction* Permute(Builder& b, Instruction* x, const Attributes& attributes) {
  if (!x->shape().is_tuple()) return b.Make(Opcode::kCollectivePermute, {x}, attributes);
  Instructions elements;
  for (int64_t i = 0; i < std::ssize(x->shape().elements()); ++i) {
    elements.push_back(Permute(b, b.GetTupleElement(x, i), attributes));
  }
  return b.Tuple(elements);
}

// `may_close_cycle` is false while every recv so far has come after its send.
absl::Status Join(const Exchange& exchange, bool may_close_cycle) {
  Instruction& send = *exchange.send;
  Instruction& recv = *exchange.recv;
  HILO_ASSIGN_OR_RETURN(Instruction* const send_done, DoneOf(send));
  HILO_ASSIGN_OR_RETURN(Instruction* const recv_done, DoneOf(recv));
  if (may_close_cycle && DependsOn(*send.operand(0), *recv_done)) {
    return Unimplemented(UserName(send), " sends data that depends on its own recv, ",
                         UserName(recv), "; give each stage a send and a recv of its own");
  }
  Attributes attributes;
  attributes.Set(Attribute(attr::kSourceTargetPairs, exchange.pairs));
  if (const int64_t channel = send.Get(attr::kChannelId); channel > 0) {
    attributes.Set(Attribute(attr::kChannelId, channel));  // The pairs are of partitions.
  }
  // These edges keep the two halves from a deadlock, which one instruction cannot have.
  for (Instruction* part : {&send, send_done, &recv, recv_done}) part->DropControlEdges();
  Builder b(*recv_done);
  recv_done->ReplaceAllUsesWith(
      b.Tuple({Permute(b, send.operand(0), attributes), recv.operand(0)}));
  send_done->ReplaceAllUsesWith(send.operand(1));
  for (Instruction* part : {send_done, recv_done, &send, &recv}) b.computation().Remove(part);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> JoinSendsAndRecvs(Module& module) {
  bool changed = false;
  for (const Computation* computation : module.PostOrder()) {
    HILO_ASSIGN_OR_RETURN(const std::vector<Exchange> exchanges, MatchHalves(*computation));
    bool may_close_cycle = false;
    for (const Exchange& exchange : exchanges) {
      may_close_cycle |= exchange.recv_is_first;
      HILO_RETURN_IF_ERROR(Join(exchange, may_close_cycle));
      changed = true;
    }
  }
  return changed;
}

}  // namespace hilo
