#include "passes/expand/collectives.h"

#include <algorithm>
#include <utility>

#include "ir/builder.h"
#include "ir/collective_groups.h"
#include "ir/fusion.h"
#include "ir/reducer.h"
#include "ir/status.h"

namespace hilo {
namespace {

bool IsReducibleType(ElementType type, Opcode reduction) {
  using enum ElementType;
  if (type == kPred) {
    return reduction == Opcode::kAnd || reduction == Opcode::kOr || reduction == Opcode::kXor;
  }
  return BitWidth(type) >= (IsInteger(type) ? 8 : 16) && !IsComplex(type);
}

bool IsAlongFirstDimension(const Instruction& collective) {
  return collective.dimensions() == Int64s{0};
}

ElementType ParameterType(const Computation& reducer, int64_t i) {
  return reducer.parameter(i)->shape().type();
}

// A start and its done become the instruction that does both, where the start was.
void JoinPair(Instruction& start) {
  const Opcode whole = start.is(Opcode::kAllGatherStart)   ? Opcode::kAllGather
                       : start.is(Opcode::kAllReduceStart) ? Opcode::kAllReduce
                                                           : Opcode::kCollectivePermute;
  Instruction* done = start.uses()[0].user;
  Instruction* joined = Builder(start).Make(whole, done->shape(), start.operands(),
                                            start.attributes(), start.called_computations());
  // Control edges that put other work between the two could now only make a cycle.
  start.DropControlEdges();
  done->DropControlEdges();
  start.parent().Replace(done, joined);
  if (!start.is_removed()) start.parent().Remove(&start);
}

// Expands one collective, one operand at a time. Arrays that are cut or joined are held as
// [members, piece...].
class CollectiveExpander {
 public:
  CollectiveExpander(const Instruction& collective, int64_t members)
      : collective_(collective), members_(members), b_(collective) {}

  Instruction* Expand() {
    if (collective_.is(Opcode::kRaggedAllToAll)) return RaggedAllToAll();
    if (collective_.is(Opcode::kAllToAll) && collective_.dimensions().empty()) {
      return TupleAllToAll();
    }
    Instructions results;
    const std::vector<Shape> shapes = collective_.shape().Leaves();
    for (int64_t i = 0; i < collective_.operand_count(); ++i) {
      results.push_back(b_.Convert(ExpandOperand(collective_.operand(i)), shapes[i].type()));
    }
    return collective_.shape().is_tuple() ? b_.Tuple(results) : results[0];
  }

 private:
  Instruction* ExpandOperand(Instruction* x) {
    switch (collective_.opcode()) {
      case Opcode::kAllGather: return Join(GatherAll(x));
      case Opcode::kAllToAll: return Join(Exchange(Opcode::kAllToAll, Cut(x), members_));
      case Opcode::kAllReduce: return Fold(GatherAll(x));
      default: return DropFirst(ReduceScatter(Cut(x)));
    }
  }

  // A basic collective among the same groups, whose result has `rows` in dimension 0.
  Instruction* Exchange(Opcode opcode, Instruction* x, int64_t rows,
                        absl::Span<Computation* const> reducer = {}) {
    Attributes attributes = collective_.attributes();
    attributes.Set({attr::kDimensions, {0}});
    attributes.Erase(AttributeId::kSharding);
    Int64s sizes = x->shape().dimensions();
    sizes[0] = rows;
    return b_.Make(opcode, Shape(x->shape().type(), sizes), {x}, std::move(attributes), reducer);
  }

  Instruction* AddFirst(Instruction* x) {
    return b_.Reshape(x, Concatenated({1}, x->shape().dimensions()));
  }
  Instruction* DropFirst(Instruction* x) {
    return b_.Reshape(x, Int64Span(x->shape().dimensions()).subspan(1));
  }
  Instruction* Piece(Instruction* pieces, int64_t i) {
    return DropFirst(b_.SliceInDimension(pieces, 0, {i, i + 1}));
  }
  Instruction* GatherAll(Instruction* x) {
    return Exchange(Opcode::kAllGather, AddFirst(x), members_);
  }

  Int64s MembersFirst(int64_t rank) const {
    return Concatenated(collective_.dimensions(), Complement(rank, collective_.dimensions()));
  }

  // [a, members * n, b] => [members, a, n, b]
  Instruction* Cut(Instruction* x) {
    const int64_t dimension = collective_.dimensions()[0];
    Int64s sizes = x->shape().dimensions();
    sizes[dimension] /= members_;
    sizes.insert(sizes.begin() + dimension, members_);
    return b_.Transpose(b_.Reshape(x, sizes), MembersFirst(std::ssize(sizes)));
  }

  // [members, a, n, b] => [a, members * n, b]
  Instruction* Join(Instruction* pieces) {
    const Shape& shape = pieces->shape();
    Int64s sizes(shape.dimensions().begin() + 1, shape.dimensions().end());
    sizes[collective_.dimensions()[0]] *= members_;
    return b_.Reshape(b_.Transpose(pieces, InversePermutation(MembersFirst(shape.rank()))), sizes);
  }

  // Narrow floats accumulate in f32, and are rounded once to the type that the reducer declares.
  Instruction* Fold(Instruction* pieces) {
    if (members_ == 1) return Piece(pieces, 0);  // It never meets the reducer, or its type.
    Computation* declared = collective_.called_computation();
    Computation* wide = WidenReducer(*declared, b_.module());
    return b_.Convert(FoldMembers(pieces, 0, members_, wide ? wide : declared),
                      ParameterType(*declared, 0));
  }

  // Reduces the members from `first` up to `last`. If the reducer rounds and they are too many for
  // one chain, it reduces each half and then combines the two.
  Instruction* FoldMembers(Instruction* pieces, int64_t first, int64_t last, Computation* reducer) {
    const auto combine = [&](Instruction* total, Instruction* next) {
      total = b_.Make(Opcode::kMap, {total, next},
                      {{attr::kDimensions, Sequence(total->shape().rank())}}, {reducer});
      return b_.Convert(total, ParameterType(*reducer, 0));
    };
    if (last - first > kLongestChain && AnalyzeReducer(*reducer).rounds &&
        ParameterType(*reducer, 0) == ParameterType(*reducer, 1)) {
      const int64_t middle = first + (last - first) / 2;
      Instruction* first_half = FoldMembers(pieces, first, middle, reducer);
      return combine(first_half, FoldMembers(pieces, middle, last, reducer));
    }
    const auto argument = [&](int64_t member, int64_t parameter) {
      const ElementType declared = ParameterType(*collective_.called_computation(), parameter);
      return b_.Convert(b_.Convert(Piece(pieces, member), declared),
                        ParameterType(*reducer, parameter));
    };
    Instruction* total = argument(first, 0);
    for (int64_t i = first + 1; i < last; ++i) total = combine(total, argument(i, 1));
    return total;
  }

  Instruction* ReduceScatter(Instruction* pieces) {
    if (BasicReduction(collective_)) {
      return Exchange(Opcode::kReduceScatter, pieces, 1, collective_.called_computations());
    }
    // Scattering 0, 1, 2, ... tells each member its place in its group.
    Instruction* place =
        Exchange(Opcode::kReduceScatter, b_.Iota(Shape(ElementType::kS32, {members_}), 0), 1,
                 {b_.ScalarBinary(Opcode::kMaximum, ElementType::kS32)});
    Int64s sizes = pieces->shape().dimensions();
    sizes[0] = 1;
    Instructions starts(sizes.size(), b_.Integer(ElementType::kS32, 0));
    starts[0] = DropFirst(place);
    return b_.DynamicSlice(Fold(GatherAll(pieces)), starts, sizes);
  }

  Instruction* TupleAllToAll() {
    Instructions pieces;
    for (Instruction* operand : collective_.operands()) pieces.push_back(AddFirst(operand));
    Instruction* received = Exchange(Opcode::kAllToAll, b_.Concatenate(pieces, 0), members_);
    for (int64_t i = 0; i < members_; ++i) {
      pieces[i] = b_.Convert(Piece(received, i), collective_.shape().element(i).type());
    }
    return b_.Tuple(pieces);
  }

  // Everyone gets everyone's input, and the offsets and sizes of the updates that are meant for it.
  // Each row of the output then looks for the update that covers it.
  Instruction* RaggedAllToAll() {
    Instruction* input = collective_.operand(0);
    Instruction* output = collective_.operand(1);
    const int64_t updates = collective_.operand(2)->shape().element_count();
    if (input->shape().element_count() == 0 || updates == 0) return output;
    const Shape table(ElementType::kS64, {output->shape().dimension(0), updates});
    const auto from_senders = [&](int64_t operand) {
      Instruction* own =
          b_.Reshape(b_.Convert(collective_.operand(operand), table.type()), {updates});
      return b_.Broadcast(Exchange(Opcode::kAllToAll, own, updates), table.dimensions(), {1});
    };
    const auto integer = [&](int64_t value) { return b_.Integer(table.type(), value); };
    Instruction* input_offset = from_senders(2);
    Instruction* size = from_senders(3);
    Instruction* output_offset = from_senders(4);
    Instruction* within = b_.Subtract(b_.Iota(table, 0), output_offset);
    Instruction* not_before = b_.Compare(Direction::kGe, within, integer(0));
    Instruction* covers = b_.And(not_before, b_.Compare(Direction::kLt, within, size));
    Instruction* per_sender = integer(updates / members_);
    Instruction* sender = b_.Divide(b_.Iota(table, 1), per_sender);
    Instruction* first_row = b_.Multiply(sender, integer(input->shape().dimension(0)));
    Instruction* row = b_.Add(first_row, b_.Add(input_offset, within));
    Instruction* none = integer(-1);
    Instruction* candidates = b_.Select(covers, row, none);
    Instruction* source =
        b_.Reduce(candidates, none, {1}, b_.ScalarBinary(Opcode::kMaximum, table.type()));

    Instruction* inputs =
        b_.Reshape(SendToAll(input), RowsOf(input, members_ * input->shape().dimension(0)));
    Instruction* received = b_.Make(Opcode::kGather, {inputs, source},
                                    {{attr::kOffsetDims, Complement(input->shape().rank(), {0})},
                                     {attr::kCollapsedSliceDims, {0}},
                                     {attr::kStartIndexMap, {0}},
                                     {attr::kIndexVectorDim, 1},
                                     {attr::kSliceSizes, RowsOf(input, 1)}});
    Instruction* is_covered = b_.Compare(Direction::kNe, source, none);
    return b_.Select(b_.Broadcast(is_covered, output->shape().dimensions(), {0}), received, output);
  }

  // An all-gather would read the groups of an all-to-all with a channel in another way.
  Instruction* SendToAll(Instruction* x) {
    const Int64s sizes = Concatenated({members_}, x->shape().dimensions());
    Instruction* copies = b_.Broadcast(x, sizes, Complement(std::ssize(sizes), {0}));
    return Exchange(Opcode::kAllToAll, copies, members_);
  }

  static Int64s RowsOf(const Instruction* x, int64_t rows) {
    Int64s sizes = x->shape().dimensions();
    sizes[0] = rows;
    return sizes;
  }

  const Instruction& collective_;
  const int64_t members_;
  Builder b_;
};

// The verifier does not know how many devices there are.
bool FitsGroupSize(const Instruction& collective, int64_t members) {
  const Shape& first = collective.operand(0)->shape();
  if (collective.is(Opcode::kRaggedAllToAll)) {
    const Shape& output = collective.shape();
    return first.rank() > 0 && first.rank() == output.rank() &&
           std::equal(first.dimensions().begin() + 1, first.dimensions().end(),
                      output.dimensions().begin() + 1) &&
           collective.operand(2)->shape().element_count() % members == 0;
  }
  if (collective.is(Opcode::kAllToAll)) {
    return collective.dimensions().empty()
               ? collective.operand_count() == members
               : first.dimension(collective.dimensions()[0]) % members == 0;
  }
  if (collective.is(Opcode::kAllReduce)) return true;
  const std::vector<Shape> results = collective.shape().Leaves();
  for (int64_t i = 0; i < collective.operand_count(); ++i) {
    int64_t part = collective.operand(i)->shape().dimension(collective.dimensions()[0]);
    int64_t whole = results[i].dimension(collective.dimensions()[0]);
    if (collective.is(Opcode::kReduceScatter)) std::swap(part, whole);
    if (whole % members != 0 || whole / members != part) return false;
  }
  return true;
}

absl::StatusOr<int64_t> GroupSize(const Instruction& collective, Mesh mesh) {
  HILO_ASSIGN_OR_RETURN(const Int64Lists groups, CollectiveGroups(collective, mesh));
  const int64_t members = std::ssize(groups[0]);
  if (std::ranges::any_of(groups, [&](const Int64s& group) { return group.size() != members; })) {
    return Unimplemented(collective.name(), ": an ", collective.opcode(),
                         " with this reducer or type needs groups of one size");
  }
  if (!FitsGroupSize(collective, members)) {
    return InvalidArgument(collective.name(), " has shapes that do not fit a group of ", members,
                           members == 1 ? " device" : " devices",
                           "; --num_replicas sets how many replicas run");
  }
  return members;
}

absl::StatusOr<bool> ExpandCollective(Instruction& collective, Mesh mesh) {
  const bool is_basic = IsBasicCollective(collective);
  if (collective.is(Opcode::kCollectivePermute) || collective.is(Opcode::kCollectiveBroadcast)) {
    if (is_basic) return false;
    return Unimplemented(collective.name(), ": a ", collective.opcode(),
                         " of slices or tuples, or one that changes the type, is not supported");
  }
  // The groups of a basic all-reduce may differ in size.
  if (is_basic && collective.is(Opcode::kAllReduce)) return false;
  HILO_ASSIGN_OR_RETURN(const int64_t members, GroupSize(collective, mesh));
  if (is_basic) return false;
  collective.parent().Replace(&collective, CollectiveExpander(collective, members).Expand());
  return true;
}

}  // namespace

std::optional<Opcode> BasicReduction(const Instruction& collective) {
  using enum Opcode;
  if (collective.called_computations().empty()) return std::nullopt;
  const Computation& reducer = *collective.called_computation();
  const std::optional<Opcode> opcode = MatchBinaryReducer(reducer);
  const ElementType type = reducer.root()->shape().type();
  constexpr Opcode kReductions[] = {kAdd, kMultiply, kMinimum, kMaximum, kAnd, kOr, kXor};
  const auto has_type = [&](const Instruction* operand) { return operand->shape().type() == type; };
  const bool is_basic = opcode && std::ranges::count(kReductions, *opcode) > 0 &&
                        IsReducibleType(type, *opcode) &&
                        std::ranges::all_of(collective.operands(), has_type);
  return is_basic ? opcode : std::nullopt;
}

bool IsBasicCollective(const Instruction& instruction) {
  if (!IsCollective(instruction.opcode()) || IsAsyncStart(instruction.opcode())) return false;
  const auto same_array_type = [](const Instruction* operand, const Shape& result) {
    return operand->shape().is_array() && operand->shape().type() == result.type();
  };
  if (!std::ranges::equal(instruction.operands(), instruction.shape().Leaves(), same_array_type)) {
    return false;
  }
  switch (instruction.opcode()) {
    case Opcode::kAllGather:
    case Opcode::kAllToAll: return IsAlongFirstDimension(instruction);
    case Opcode::kAllReduce: return BasicReduction(instruction).has_value();
    case Opcode::kReduceScatter:
      return IsAlongFirstDimension(instruction) && BasicReduction(instruction);
    default: return true;
  }
}

absl::StatusOr<bool> ExpandCollectives(Module& module, int64_t num_replicas) {
  const Mesh mesh = module.mesh(num_replicas);
  bool changed = false;
  for (Computation* computation : module.PostOrder()) {
    for (Instruction* instruction : computation->PostOrder()) {
      if (!IsCollective(instruction->opcode()) || !IsAsyncStart(instruction->opcode())) continue;
      JoinPair(*instruction);
      changed = true;
    }
    for (Instruction* instruction : computation->PostOrder()) {
      if (!IsCollective(instruction->opcode()) || instruction->is_removed()) continue;
      HILO_ASSIGN_OR_RETURN(const bool expanded, ExpandCollective(*instruction, mesh));
      changed |= expanded;
    }
  }
  return changed;
}

}  // namespace hilo
