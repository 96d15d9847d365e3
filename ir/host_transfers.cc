#include "ir/host_transfers.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "ir/builder.h"
#include "ir/str_cat.h"

namespace hilo {
namespace {

using enum Opcode;

// The places in the state that a send or a recv gives: (data, context, token).
constexpr int64_t kData = 0;
constexpr int64_t kToken = 2;

bool IsHostTransfer(const Instruction* x) {
  if (x->is(kInfeed) || x->is(kOutfeed)) return true;
  const bool is_half = x->is(kSend) || x->is(kSendDone) || x->is(kRecv) || x->is(kRecvDone);
  return is_half && x->Get(attr::kIsHostTransfer);
}

Instruction* CallHost(Builder& b, const char* target, std::string config, const Shape& result,
                      InstructionSpan operands) {
  std::vector<Shape> layouts;
  for (const Instruction* operand : operands) layouts.push_back(operand->shape().WithoutLayouts());
  return b.Make(kCustomCall, result.WithoutLayouts(), operands,
                {{attr::kCustomCallTarget, std::string(target)},
                 {attr::kCustomCallHasSideEffect, true},
                 {attr::kOperandLayoutConstraints, std::move(layouts)},
                 {attr::kBackendConfig, std::move(config)}});
}

Instruction* Lower(const Instruction& x) {
  Builder b(x);
  const std::string channel = StrCat(x.Get(attr::kChannelId));
  const auto state = [&](Instruction* data, Instruction* token) {
    return b.Tuple({data, b.Integer(ElementType::kU32, 0), token});
  };
  switch (x.opcode()) {
    case kInfeed:
      return CallHost(b, kInfeedTarget, x.Get(attr::kInfeedConfig), x.shape(), x.operands());
    case kOutfeed:
      return CallHost(b, kOutfeedTarget, x.Get(attr::kOutfeedConfig), x.shape(), x.operands());
    case kSend:
      return state(x.operand(0),
                   CallHost(b, kHostSendTarget, channel, Shape::Token(), x.operands()));
    case kRecv: {
      Instruction* call =
          CallHost(b, kHostRecvTarget, channel,
                   Shape::Tuple({x.shape().element(kData), Shape::Token()}), x.operands());
      return state(b.GetTupleElement(call, 0), b.GetTupleElement(call, 1));
    }
    case kSendDone: return b.GetTupleElement(x.operand(0), kToken);
    default:
      return b.Tuple(
          {b.GetTupleElement(x.operand(0), kData), b.GetTupleElement(x.operand(0), kToken)});
  }
}

}  // namespace

bool HasHostTransfers(const Module& module) {
  return std::ranges::any_of(module.PostOrder(), [](const Computation* computation) {
    return std::ranges::any_of(computation->PostOrder(), IsHostTransfer);
  });
}

absl::StatusOr<bool> LowerHostTransfers(Module& module) {
  if (!HasHostTransfers(module)) return false;
  for (Computation* computation : module.PostOrder()) {
    // Side effects run in the order of the computation, so what replaces a transfer takes its
    // place. New instructions have the next ids, which `places` is indexed by.
    Int64s places(computation->id_bound());
    int64_t place = 0;
    for (Instruction* x : computation->PostOrder()) {
      places[x->id()] = ++place;
      if (!IsHostTransfer(x)) continue;
      Instruction* replacement = Lower(*x);
      places.resize(computation->id_bound(), place);
      x->ReplaceAllUsesWith(replacement);
      computation->Remove(x);
    }
    Instructions order = computation->PostOrder();
    std::ranges::sort(order, {},
                      [&](const Instruction* x) { return std::pair(places[x->id()], x->id()); });
    computation->SetOrder(order);
  }
  return true;
}

}  // namespace hilo
