#include "passes/fusion/pair_regions.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/contraction.h"
#include "ir/fusion.h"
#include "ir/stage_walk.h"
#include "passes/fusion/groups.h"

namespace hilo {
namespace {

using enum Opcode;

// A formula is at least this many times as large as what it is made from. Not measured.
constexpr int64_t kLeastGrowth = 16;
constexpr int64_t kMostCountedOperations = 1 << 20;

int64_t CountOf(const Instruction* array) { return array->shape().element_count(); }

bool IsPlain(const Instruction& instruction) {
  return instruction.shape().is_array() && !IsComplex(instruction.shape().type()) &&
         IsFusible(instruction) && !instruction.has_control_edges();
}

bool IsMatmulType(ElementType type) {
  using enum ElementType;
  return type == kF32 || type == kF64 || type == kBF16 || type == kF16;
}

bool IsFloatDot(const Instruction& dot, const FuseStagesOptions& options) {
  return dot.is(kDot) && IsPlain(dot) && IsMatmulType(dot.shape().type()) &&
         IsMatmulType(dot.operand(0)->shape().type()) &&
         ByteWidth(AccumulatorType(dot)) <= options.most_element_bytes;
}

bool IsSimpleReduce(const Instruction& reduce) {
  return reduce.is(kReduce) && IsPlain(reduce) && MatchBinaryReducer(*reduce.called_computation());
}

// A reduce over the few coordinates of a point, which the kernel will have as a chain of single
// operations. A narrow float would round after each.
bool CanBeUnrolled(const Instruction& reduce) {
  const ElementType type = reduce.shape().type();
  return IsSimpleReduce(reduce) && StepCount(reduce) <= kMostCoordinates &&
         (!IsFloat(type) || BitWidth(type) >= 32);
}

bool IsElemental(const Instruction& instruction) {
  return IsElementwise(instruction.opcode()) || OnlyMoves(instruction) ||
         instruction.is(kBitcastConvert) || instruction.is(kPad) || instruction.is(kConcatenate);
}

}  // namespace

int64_t PairArrays::SummedOperand(const Instruction& sink) const {
  const auto rank = [&](int64_t i) {
    return std::pair(KindOf(*sink.operand(i)), CountOf(sink.operand(i)));
  };
  return sink.is(kDot) && rank(1) > rank(0);
}

PairArrays::PairArrays(const Computation& computation, const FuseStagesOptions& options)
    : options_(options), order_(computation.PostOrder()), facts_(computation.id_bound()) {
  for (const Instruction* instruction : order_) facts_[instruction->id()] = Classify(*instruction);
}

PairArrays::Facts PairArrays::FactsOf(const Instruction& instruction) const {
  return instruction.id() < std::ssize(facts_) ? facts_[instruction.id()] : Facts();
}

bool PairArrays::IsSink(const Instruction& user, int64_t operand) const {
  if (operand != SummedOperand(user) || KindOf(*user.operand(operand)) == PairKind::kNone ||
      CountOf(&user) >= CountOf(user.operand(operand))) {
    return false;
  }
  return IsSimpleReduce(user) || IsFloatDot(user, options_);
}

bool PairArrays::IsOuterMatmul(const Instruction& dot) const {
  if (!IsFloatDot(dot, options_) || IsSink(dot, SummedOperand(dot))) return false;
  const Contraction matmul(dot);
  return CountOf(&dot) >= options_.least_elements && matmul.k() <= options_.most_features &&
         std::min(matmul.m(), matmul.n()) >= options_.least_rows &&
         std::max(matmul.m(), matmul.n()) > matmul.k();
}

PairArrays::Facts PairArrays::Classify(const Instruction& instruction) const {
  const int64_t count = CountOf(&instruction);
  const Facts stored = {.source_size = count};
  if (instruction.is(kIota))
    return {.source_size = instruction.shape().dimension(instruction.Get(attr::kIotaDimension))};
  if (instruction.is(kDot))
    return IsOuterMatmul(instruction) ? Facts{PairKind::kProduct, count} : stored;
  if (!(IsElemental(instruction) || CanBeUnrolled(instruction)) || !IsPlain(instruction))
    return stored;

  Facts joined = {.operations = !OnlyMoves(instruction)};
  for (const Instruction* operand : instruction.operands()) {
    const Facts facts = FactsOf(*operand);
    joined.kind = std::max(joined.kind, facts.kind);
    joined.source_size = std::max(joined.source_size, facts.source_size);
    joined.operations = std::min(joined.operations + facts.operations, kMostCountedOperations);
  }
  if (joined.kind == PairKind::kProduct)
    return instruction.is(kReduce) ? stored : Facts{PairKind::kProduct, count};
  if (joined.kind == PairKind::kNone && OnlyMoves(instruction))
    return {.source_size = std::min(joined.source_size, count)};
  if (count < options_.least_formula_elements || count / kLeastGrowth < joined.source_size)
    return stored;
  joined.kind = PairKind::kFormula;
  return joined;
}

std::vector<PairRegion> PairArrays::Regions(PairKind kind) const {
  // A union-find over the ids. The operands of an outer matmul are not of its region.
  std::vector<int32_t> parent(facts_.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto find = [&](const Instruction* member) {
    int32_t id = member->id();
    while (parent[id] != id) id = parent[id] = parent[parent[id]];
    return id;
  };
  const auto extends = [&](const Instruction* user) {
    return KindOf(*user) == kind && !user->is(kDot);
  };
  for (const Instruction* user : order_) {
    if (!extends(user)) continue;
    for (const Instruction* operand : user->operands()) {
      if (KindOf(*operand) == kind) parent[find(user)] = find(operand);
    }
  }

  std::vector<PairRegion> regions;
  std::vector<bool> must_be_stored;
  absl::flat_hash_map<int32_t, size_t> places;
  const auto region_of = [&](const Instruction* member) {
    const size_t place = places.try_emplace(find(member), regions.size()).first->second;
    regions.resize(places.size(), {kind});
    must_be_stored.resize(places.size());
    return place;
  };
  for (Instruction* instruction : order_) {
    const bool is_member = KindOf(*instruction) == kind;
    if (is_member) {
      const size_t place = region_of(instruction);
      regions[place].members.push_back(instruction);
      if (instruction->is_root()) must_be_stored[place] = true;
    }
    if (extends(instruction)) continue;
    for (int64_t i = 0; i < instruction->operand_count(); ++i) {
      if (KindOf(*instruction->operand(i)) != kind) continue;
      const size_t place = region_of(instruction->operand(i));
      if (IsSink(*instruction, i)) {
        regions[place].sinks.push_back(instruction);
      } else {
        must_be_stored[place] = true;
      }
    }
  }
  std::vector<PairRegion> closed;
  for (size_t i = 0; i < regions.size(); ++i) {
    if (!must_be_stored[i] && !regions[i].sinks.empty()) closed.push_back(std::move(regions[i]));
  }
  return closed;
}

}  // namespace hilo
