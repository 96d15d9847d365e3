#include "passes/fusion/groups.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "ir/contraction.h"
#include "ir/index_map.h"

namespace hilo {
namespace {

// These limits are estimates. None was measured on its own.
//
// The most places at which the code of one instruction is emitted: if that repeats cheap work, if
// each place computes another part of it, and if it is only index arithmetic.
constexpr size_t kMostCopiesOfCheap = 4;
constexpr size_t kMostCopiesOfOnce = 8;
constexpr size_t kMostCopiesOfView = 64;
// The longest chain of repeated instructions, so that cheap ones do not add up to a costly one.
constexpr int kMostRepeatedInARow = 2;
constexpr int kMostRepeatedScalarsInARow = 4;
// The evaluations of each element that count as one. A producer may run over the border of a pad.
constexpr double kNearlyOnce = 1.25;
// The deepest nest of divisions in an index. Each level costs instructions in the innermost loop.
constexpr int kDeepestIndex = 4;
// The longest chain of operands in a group, which bounds the recursion of the elemental emitter.
constexpr int kLongestChain = 1000;
// A concatenate that is read elementally evaluates every piece, so it may have only this many.
constexpr int64_t kMostFusedPieces = 4;
// An array of at most this many elements takes less time than the start of a kernel.
constexpr int64_t kSmallArray = 64;
// A gather of slices this large, such as the weights of an expert, is a batch of dynamic-slices.
constexpr int64_t kLeastViewedSlice = 1 << 12;
// A reduction of fewer steps in all runs on one thread anyway.
constexpr int64_t kLeastParallelSteps = 1 << 14;
// Up to this many rows, the CPU's matmul reads the other operand where it lies.
constexpr int64_t kMostUsesOfStreamed = 32;
constexpr int64_t kLargeOperand = 1 << 15;  // In elements. An estimate.

// One place in a group that asks for an instruction's element.
struct Placement {
  int32_t group = 0;
  Index index = nullptr;
  double evaluations = 0;    // How often the group asks.
  int repeated = 0;          // Instructions in a row, up to here, that are computed more than once.
  int chain = 0;             // Instructions between here and the root.
  bool views_only = false;   // It is read in a hero's innermost loop, or many times over.
  bool is_streamed = false;  // That loop waits for memory, so it has time for cheap work as well.
};
using Placements = std::vector<Placement>;

// Where an instruction's elements are computed.
enum class Choice : uint8_t {
  kApart,     // Not by the groups that ask for them.
  kFused,     // By those groups, at no extra cost.
  kRepeated,  // By those groups, and more than once.
};

// Costs only index arithmetic, or reads no more bytes than it gives.
bool IsView(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kBitcastConvert:
    case Opcode::kBroadcast:
    case Opcode::kConstant:
    case Opcode::kCopy:
    case Opcode::kDynamicSlice:
    case Opcode::kIota:
    case Opcode::kReshape:
    case Opcode::kReverse:
    case Opcode::kSlice:
    case Opcode::kTranspose: return true;
    case Opcode::kGather: return Product(instruction.Get(attr::kSliceSizes)) >= kLeastViewedSlice;
    case Opcode::kConvert: {
      const ElementType from = instruction.operand(0)->shape().type();
      return BitWidth(from) == 16 && ByteWidth(instruction.shape().type()) > ByteWidth(from);
    }
    default: return false;
  }
}

// Outside a fusion these are commands, and need no kernel.
bool StandsAlone(const Instruction& instruction) {
  return instruction.is(Opcode::kReshape) || instruction.is(Opcode::kCopy) ||
         instruction.is(Opcode::kConstant);
}

// Whether each element of this operand of a tiled dot meets so few of the other's that reading it
// takes longer than the arithmetic, as with the weights and the caches of a decoder.
bool IsStreamed(const Instruction& hero, int64_t operand) {
  if (!hero.is(Opcode::kDot)) return false;
  const Contraction matmul(hero);
  return (operand == matmul.column_operand() ? matmul.m() : matmul.n()) <= kMostUsesOfStreamed;
}

// A dot widens such an operand as it reads or packs it, which saves most of the traffic.
bool WidensBytes(const Instruction& instruction) {
  return instruction.is(Opcode::kConvert) &&
         ByteWidth(instruction.operand(0)->shape().type()) == 1 &&
         ByteWidth(instruction.shape().type()) > 1;
}

// The arrays that a loop or a conditional may update in place.
Instructions UpdatedWithin(const Instruction& control) {
  Instructions updated;
  if (!control.is(Opcode::kWhile) && !control.is(Opcode::kConditional)) return updated;
  const Shapes results = control.shape().Leaves();
  const auto may_change = [&](const Instruction* value, int64_t i) {
    if (control.is(Opcode::kConditional)) return std::ranges::count(results, value->shape()) > 0;
    const Instruction* root = control.while_body()->root();
    if (!root->is(Opcode::kTuple)) return true;
    const Instruction* next = root->operand(i);
    return !next->is(Opcode::kGetTupleElement) || !next->operand(0)->is(Opcode::kParameter) ||
           next->tuple_index() != i;
  };
  const auto consider = [&](Instruction* value, int64_t i) {
    if (value->shape().is_array() && may_change(value, i)) updated.push_back(value);
  };
  for (Instruction* state : control.operands()) {
    consider(state, 0);
    for (int64_t i = 0; state->is(Opcode::kTuple) && i < state->operand_count(); ++i)
      consider(state->operand(i), i);
    if (!state->shape().is_tuple()) continue;
    for (const Use& use : state->uses()) {
      if (use.user->is(Opcode::kGetTupleElement)) consider(use.user, use.user->tuple_index());
    }
  }
  return updated;
}

// Walks from the root towards the parameters. When it reaches an instruction, all of its users have
// said in which groups, and at which indices, they need it. So it can count what fusing would cost:
//
//   e = exp(x)                 f32[8]       asked for at i / 100, so 800 times: it goes to memory
//   b = broadcast(e)           f32[8,100]   a view, so it joins the group of y
//   y = multiply(b, w)         f32[8,100]   the root, which starts a group over i in [0, 800)
class Grower {
 public:
  Grower(const Computation& computation, const Instructions& order)
      : order_(order),
        position_(computation.id_bound()),
        bytes_read_(computation.id_bound()),
        placements_(computation.id_bound()) {
    result_.group_of.assign(computation.id_bound(), -1);
    result_.is_fused.resize(computation.id_bound());
    result_.is_needed_outside.resize(computation.id_bound());
    result_.is_needed_outside[computation.root()->id()] = true;
    is_tied_.resize(computation.id_bound());
    for (int32_t i = 0; i < order.size(); ++i) {
      position_[order[i]->id()] = i;
      bytes_read_[order[i]->id()] = BytesRead(*order[i]);
      for (const Instruction* tied : order[i]->operands().first(TiedOperandCount(*order[i]))) {
        overwritten_at_.try_emplace(BufferOf(tied), i);
      }
      for (const Instruction* updated : UpdatedWithin(*order[i]))
        handed_over_at_.try_emplace(BufferOf(updated), i);
    }
  }

  Grouping Run() && {
    for (auto next = order_.rbegin(); next != order_.rend(); ++next) Visit(**next);
    for (const Instruction* instruction : order_) {
      if (instruction->is(Opcode::kGetTupleElement)) {
        result_.group_of[instruction->id()] = result_.group_of[instruction->operand(0)->id()];
      }
    }
    return std::move(result_);
  }

 private:
  // Roughly what computing the instruction again reads from memory, if cheap ones are repeated.
  int64_t BytesRead(const Instruction& instruction) const {
    const int64_t own = instruction.shape().byte_size();
    if (!IsFusible(instruction) || !(IsView(instruction) || IsElementwise(instruction.opcode())))
      return own;
    return std::min(own, OperandBytes(instruction));
  }

  int64_t OperandBytes(const Instruction& instruction) const {
    int64_t bytes = 0;
    const InstructionSpan operands = instruction.operands();
    for (auto operand = operands.begin(); operand != operands.end(); ++operand) {
      if (std::find(operands.begin(), operand, *operand) == operand)
        bytes += bytes_read_[(*operand)->id()];
    }
    return bytes;
  }

  void Visit(Instruction& instruction) {
    const int32_t id = instruction.id();
    const Placements placements = std::move(placements_[id]);
    const bool fusible = IsFusible(instruction);
    const bool must_be_in_memory = result_.is_needed_outside[id] || is_tied_[id];
    const Choice choice = fusible && (!must_be_in_memory || IsView(instruction))
                              ? Choose(instruction, placements)
                              : Choice::kApart;
    const bool fuses = choice != Choice::kApart;
    result_.is_fused[id] = fuses;
    for (Placement placement : placements) {
      if (!fuses) {
        AddInput(placement.group, instruction, placement.index);
        continue;
      }
      --result_.groups[placement.group].arguments;
      placement.repeated += choice == Choice::kRepeated;
      Expand(instruction, placement);
    }
    if (fuses && !must_be_in_memory) return;
    if (fusible && !StandsAlone(instruction)) return StartGroup(instruction);
    if (instruction.is(Opcode::kGetTupleElement) && IsFusible(*instruction.operand(0))) return;
    for (const Instruction* operand : instruction.operands())
      result_.is_needed_outside[operand->id()] = true;
  }

  Choice Choose(const Instruction& instruction, const Placements& placements) const {
    const auto fused_if = [](bool fuses) { return fuses ? Choice::kFused : Choice::kApart; };
    if (instruction.shape().is_tuple()) return Choice::kApart;
    const int64_t count = instruction.shape().element_count();
    if (instruction.is(Opcode::kConstant)) return fused_if(count == 1);
    if (instruction.is(Opcode::kIota) ||
        (instruction.is(Opcode::kBroadcast) && instruction.operand(0)->is(Opcode::kConstant))) {
      return Choice::kFused;
    }
    const FusionKind kind = KindOf(instruction);
    if (kind != FusionKind::kLoop &&
        !(kind == FusionKind::kConcatenate && instruction.operand_count() <= kMostFusedPieces)) {
      return Choice::kApart;
    }
    double evaluations = 0;
    for (const Placement& placement : placements) {
      if (!Admits(placement, instruction)) return Choice::kApart;
      // The same element at every position is computed once, unless it takes a loop.
      evaluations +=
          placement.index->is_constant() && !HasSteps(instruction) ? 1 : placement.evaluations;
    }
    if (IsView(instruction)) return fused_if(placements.size() <= kMostCopiesOfView);
    if (HasSteps(instruction)) {
      // Under another reduction it would have fewer positions to divide among threads.
      return fused_if(placements.size() == 1 && evaluations <= static_cast<double>(count) &&
                      (result_.groups[placements[0].group].size >= count ||
                       Product({count, StepCount(instruction)}) < kLeastParallelSteps));
    }
    if (placements.size() <= kMostCopiesOfOnce &&
        evaluations <= kNearlyOnce * static_cast<double>(count)) {
      return Choice::kFused;
    }
    return IsWorthRepeating(instruction, placements) ? Choice::kRepeated : Choice::kApart;
  }

  // Whether the instruction may be computed at this one place, whatever the others are.
  bool Admits(const Placement& placement, const Instruction& instruction) const {
    const Group& group = result_.groups[placement.group];
    if (placement.index->depth > kDeepestIndex || placement.chain > kLongestChain) return false;
    if (instruction.operand_count() > 1 &&
        group.arguments + instruction.operand_count() > kMostArguments) {
      return false;
    }
    if (WouldOutliveOperand(instruction, group)) return false;
    if (group.is_scalar && (HasSteps(instruction) || IsExpensive(instruction.opcode()))) {
      return false;
    }
    // These load with the lanes across or along their items, which seldom suits a reduction.
    const bool has_items =
        group.kind == FusionKind::kFft || group.kind == FusionKind::kSmallMatrices;
    if (has_items && HasSteps(instruction)) return false;
    // A tiled convolution would repeat the transpose for each tap.
    if (instruction.is(Opcode::kTranspose) && placement.views_only &&
        group.root->is(Opcode::kConvolution)) {
      return false;
    }
    if (IsView(instruction)) return true;
    if (group.operations >= kMostOperations) return false;
    if (!placement.views_only) return true;
    // Computing a large operand of a dot apart would cost a pass over memory.
    return group.root->is(Opcode::kDot) && instruction.shape().element_count() >= kLargeOperand &&
           (placement.is_streamed ? IsCheap(instruction) : WidensBytes(instruction));
  }

  bool IsWorthRepeating(const Instruction& instruction, const Placements& placements) const {
    if (placements.size() > kMostCopiesOfCheap || !IsCheap(instruction)) return false;
    const int repeated = std::ranges::max(placements, {}, &Placement::repeated).repeated;
    if (instruction.shape().element_count() == 1) return repeated < kMostRepeatedScalarsInARow;
    return repeated < kMostRepeatedInARow &&
           static_cast<double>(OperandBytes(instruction)) <=
               kNearlyOnce * static_cast<double>(instruction.shape().byte_size());
  }

  static bool IsCheap(const Instruction& instruction) {
    return (IsElementwise(instruction.opcode()) && !IsExpensive(instruction.opcode())) ||
           instruction.is(Opcode::kPad) || instruction.is(Opcode::kConcatenate);
  }

  // Reading a buffer in or after the kernel that updates it in place would force a copy of it.
  bool WouldOutliveOperand(const Instruction& instruction, const Group& group) const {
    // A loop or a branch may update it too. That is less sure, so only a small piece of the buffer
    // gets a kernel of its own for that.
    if (instruction.is(Opcode::kDynamicSlice) || instruction.is(Opcode::kSlice) ||
        instruction.is(Opcode::kGather)) {
      const Instruction* whole = BufferOf(instruction.operand(0));
      const auto found = handed_over_at_.find(whole);
      if (found != handed_over_at_.end() && found->second <= position_[group.root->id()] &&
          2 * instruction.shape().element_count() <= whole->shape().element_count())
        return true;
    }
    if (overwritten_at_.empty() || instruction.is(Opcode::kReshape)) return false;
    return std::ranges::any_of(instruction.operands(), [&](const Instruction* operand) {
      const auto found = overwritten_at_.find(BufferOf(operand));
      return found != overwritten_at_.end() && found->second <= position_[group.root->id()] &&
             !found->first->is(Opcode::kBroadcast) && !found->first->is(Opcode::kConstant);
    });
  }

  // Groups of one size share a variable, and the indices that follow from it.
  Index PositionIn(int64_t size) {
    Index& variable = variables_[size];
    if (!variable) variable = context_.Variable(size);
    return variable;
  }

  void AddInput(int32_t group_number, Instruction& value, Index index) {
    Group& group = result_.groups[group_number];
    const int64_t count = value.shape().element_count();
    const int64_t period = count > 0 && group.size % count == 0 ? group.size / count : 0;
    const bool is_regular = period > 0 && index == context_.Divide(PositionIn(group.size), period);
    group.inputs.push_back({&value, is_regular ? period : 0});
  }

  void Place(const Instruction& instruction, const Placement& placement) {
    Placements& all = placements_[instruction.id()];
    const auto [slot, is_new] =
        slots_.try_emplace({instruction.id(), placement.group, placement.index}, all.size());
    if (is_new) {
      ++result_.groups[placement.group].arguments;  // Until the instruction is fused.
      all.push_back(placement);
      return;
    }
    Placement& known = all[slot->second];
    known.evaluations = std::max(known.evaluations, placement.evaluations);
    known.repeated = std::max(known.repeated, placement.repeated);
    known.chain = std::max(known.chain, placement.chain);
    known.views_only |= placement.views_only;
    known.is_streamed &= placement.is_streamed;
  }

  // Places the operands of an instruction that is computed at `at`.
  void Expand(const Instruction& instruction, const Placement& at) {
    Group& group = result_.groups[at.group];
    group.operations += !IsView(instruction);
    group.transposes |= instruction.is(Opcode::kTranspose);
    group.has_steps |= HasSteps(instruction);
    const int64_t steps = StepCount(instruction);
    std::vector<bool> is_read(instruction.operand_count());
    for (const OperandRead& read :
         ReadsOf(context_, instruction, at.index, context_.Variable(steps))) {
      Placement next = at;
      next.index = read.position.index;
      next.evaluations *= static_cast<double>(read.at_each_step ? steps : 1);
      next.views_only |= instruction.is(Opcode::kGather) && read.operand == 0;
      next.is_streamed &= !instruction.is(Opcode::kGather);
      next.views_only &= !next.index->is_constant();
      ++next.chain;
      Place(*instruction.operand(read.operand), next);
      is_read[read.operand] = true;
    }
    // The fused computation must still name an operand that no element reads.
    for (int64_t i = 0; i < instruction.operand_count(); ++i) {
      if (is_read[i]) continue;
      Place(*instruction.operand(i), {.group = at.group,
                                      .index = context_.Constant(0),
                                      .evaluations = at.evaluations,
                                      .chain = at.chain + 1});
    }
  }

  void StartGroup(Instruction& root) {
    const int32_t number = result_.group_of[root.id()] =
        static_cast<int32_t>(result_.groups.size());
    Group& group = result_.groups.emplace_back(
        Group{.root = &root, .kind = KindOf(root), .size = FirstArray(root).element_count()});
    if (group.kind == FusionKind::kConcatenate && group.size <= kSmallArray &&
        root.operand_count() <= kMostFusedPieces) {
      group.kind = FusionKind::kLoop;
    }
    if (group.kind == FusionKind::kLoop) {
      return Expand(root, {.group = number,
                           .index = PositionIn(group.size),
                           .evaluations = static_cast<double>(group.size)});
    }
    if (group.kind == FusionKind::kRow) {
      group.row_length = StepCount(root);
      group.size *= group.row_length;
    }
    if (group.kind == FusionKind::kScatter) {
      const Shape& updates = root.operands().back()->shape();
      group.is_scalar =
          updates.element_count() > kSmallArray &&
          Product(Select(updates.dimensions(), root.Get(attr::kUpdateWindowDims))) == 1;
    }
    PlaceOperandsOfHero(number);
  }

  // A hero or row reduce has its own loops, which read each operand at positions of their own.
  void PlaceOperandsOfHero(int32_t number) {
    Group& group = result_.groups[number];
    const Instruction& root = *group.root;
    const bool views_only = RulesOf(group.kind).reads_only_views;
    for (int64_t i = 0; i < root.operand_count(); ++i) {
      Instruction& operand = *root.operand(i);
      const int64_t count = operand.shape().element_count();
      if (i < TiedOperandCount(root)) {
        is_tied_[operand.id()] = true;
        group.inputs.push_back({&operand, 0});
        continue;
      }
      // A scatter asks for a start index once for each element of the window.
      const bool is_starts = group.kind == FusionKind::kScatter && i == TiedOperandCount(root);
      const int64_t evaluations =
          is_starts ? root.operands().back()->shape().element_count() : count;
      const Index index =
          group.kind == FusionKind::kRow ? PositionIn(count) : context_.Variable(count);
      Place(operand, {.group = number,
                      .index = index,
                      .evaluations = static_cast<double>(evaluations),
                      .views_only = views_only,
                      .is_streamed = IsStreamed(root, i)});
    }
  }

  const Instructions& order_;
  std::vector<int32_t> position_;
  std::vector<int64_t> bytes_read_;
  std::vector<bool> is_tied_;
  // By buffer, the position of the first instruction that updates it in place, and of the first
  // loop or branch that may.
  absl::flat_hash_map<const Instruction*, int32_t> overwritten_at_;
  absl::flat_hash_map<const Instruction*, int32_t> handed_over_at_;
  IndexContext context_;
  absl::flat_hash_map<int64_t, Index> variables_;
  std::vector<Placements> placements_;
  absl::flat_hash_map<std::tuple<int32_t, int32_t, Index>, size_t> slots_;
  Grouping result_;
};

}  // namespace

bool IsFusible(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kBitcastConvert:
      if (BitWidth(instruction.shape().type()) != BitWidth(instruction.operand(0)->shape().type()))
        return false;
      break;
    case Opcode::kConstant:
      if (!instruction.shape().is_array() || instruction.literal().is_elided()) return false;
      break;
    case Opcode::kConcatenate:
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kGather:
    case Opcode::kPad:
    case Opcode::kScatter:
    case Opcode::kSort:
    case Opcode::kTopK: break;
    case Opcode::kCholesky:
    case Opcode::kCustomCall:
    case Opcode::kTriangularSolve: return KindOf(instruction) != FusionKind::kLoop;
    default:
      if (!IsElementwise(instruction.opcode()) && !IsView(instruction) && !HasSteps(instruction))
        return false;
  }
  const auto has_elements = [](const Instruction* value) {
    return value->shape().element_count() > 0;
  };
  return std::ranges::all_of(instruction.operands(), has_elements) &&
         instruction.shape().is_static() && FirstArray(instruction).element_count() > 0;
}

int64_t TiedOperandCount(const Instruction& instruction) {
  if (instruction.is(Opcode::kScatter)) return instruction.operand_count() / 2;
  return instruction.is(Opcode::kDynamicUpdateSlice);
}

const Instruction* BufferOf(const Instruction* value) {
  while (value->is(Opcode::kReshape)) value = value->operand(0);
  return value;
}

Grouping GrowGroups(const Computation& computation, const Instructions& order) {
  return Grower(computation, order).Run();
}

}  // namespace hilo
