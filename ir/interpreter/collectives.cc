#include "ir/interpreter/collectives.h"

#include <algorithm>
#include <utility>

#include "ir/interpreter/operations.h"
#include "ir/reducer.h"
#include "ir/status.h"

namespace hilo::interpreter {
namespace {

using enum Opcode;
using Table = std::vector<Literals>;  // [member][operand]

bool IsPermute(const Instruction& collective) {
  return collective.is(kCollectivePermute) || collective.is(kCollectivePermuteStart);
}

// The shape of the results, without what a start adds to them.
const Shape& ResultShape(const Instruction& collective) {
  const bool wrapped = collective.is(kAllGatherStart) || collective.is(kCollectivePermuteStart);
  return wrapped ? collective.shape().element(1) : collective.shape();
}

// Reduces in the order of the members. If the reducer rounds and they are too many for one chain,
// it reduces each half and then combines the two.
absl::StatusOr<Literal> Accumulated(Operands members, ScalarFunction& reducer) {
  const Shape shape = members[0].shape().WithType(reducer.parameter_type(0));
  if (std::ssize(members) > kLongestChain && reducer.NeedsBlocks()) {
    const size_t middle = members.size() / 2;
    HILO_ASSIGN_OR_RETURN(const Literal first, Accumulated(members.first(middle), reducer));
    HILO_ASSIGN_OR_RETURN(const Literal second, Accumulated(members.subspan(middle), reducer));
    return Map(shape, Literals{first, second}, reducer);
  }
  HILO_ASSIGN_OR_RETURN(Literal total, reducer.AsArgument(0, members[0]));
  for (const Literal& member : members.subspan(1)) {
    HILO_ASSIGN_OR_RETURN(const Literal next, reducer.AsArgument(1, member));
    HILO_ASSIGN_OR_RETURN(total, Map(shape, Literals{total, next}, reducer));
  }
  return total;
}

absl::StatusOr<Literal> Combined(const Literals& column, ScalarFunction reducer) {
  if (column.size() == 1) return column[0];  // It never meets the reducer, or its type.
  HILO_ASSIGN_OR_RETURN(const Literal total, Accumulated(column, reducer));
  return reducer.AsDeclared(0, total);
}

// What each member gets for one operand, of which `column` has every member's value.
absl::StatusOr<Literals> ExchangeOne(const Instruction& collective, const Literals& column,
                                     const Evaluator& evaluator, WideReducers& wide_reducers) {
  const int64_t count = static_cast<int64_t>(column.size());
  Literal whole = column[0];
  if (!collective.called_computations().empty()) {
    ScalarFunction reducer(*collective.called_computation(), evaluator, wide_reducers);
    HILO_ASSIGN_OR_RETURN(whole, Combined(column, std::move(reducer)));
  } else if (collective.is(kAllGather) || collective.is(kAllGatherStart)) {
    HILO_ASSIGN_OR_RETURN(whole, Joined(column, collective.dimensions()[0]));
  }
  Literals results(count, whole);
  if (!collective.is(kReduceScatter) && !collective.is(kAllToAll)) return results;
  const int64_t dimension = collective.dimensions()[0];
  if (whole.shape().dimension(dimension) % count != 0) {
    return InvalidArgument(collective.name(), " cannot split ", whole.shape(), " among ", count,
                           " devices");
  }
  for (int64_t m = 0; m < count; ++m) {
    Literals parts;
    for (const Literal& source : collective.is(kAllToAll) ? column : Literals{whole}) {
      HILO_ASSIGN_OR_RETURN(parts.emplace_back(), Part(source, dimension, m, count));
    }
    HILO_ASSIGN_OR_RETURN(results[m], Joined(parts, dimension));
  }
  return results;
}

absl::StatusOr<Table> Zeros(const Instruction& collective, size_t count) {
  HILO_ASSIGN_OR_RETURN(const Literal zeros, Literal::Create(ResultShape(collective)));
  return Table(count, Unpacked(zeros));
}

absl::StatusOr<Table> Permute(const Instruction& permute, Mesh mesh, Int64Span ranks,
                              std::span<const Literals> operands) {
  if (permute.Has(attr::kPermuteSliceSizes)) {
    return Unimplemented(permute.name(), ": a collective-permute in place is not supported");
  }
  if (std::ranges::any_of(operands[0], &Shape::is_tuple, &Literal::shape)) {
    return Unimplemented(permute.name(), ": a collective-permute of tuples is not supported");
  }
  HILO_ASSIGN_OR_RETURN(Table results, Zeros(permute, ranks.size()));
  HILO_ASSIGN_OR_RETURN(const Int64Lists pairs, PermutePairs(permute, mesh));
  const auto member = [&](int64_t rank) { return std::ranges::find(ranks, rank) - ranks.begin(); };
  for (const Int64s& pair : pairs) {
    if (Contains(ranks, pair[1])) results[member(pair[1])] = operands[member(pair[0])];
  }
  return results;
}

// The operands are input, output, input offsets, send sizes, output offsets and receive sizes.
absl::StatusOr<Table> RaggedAllToAll(const Instruction& exchange,
                                     std::span<const Literals> operands) {
  Table results;
  for (const Literals& member : operands) results.push_back({member[1]});
  const int64_t slices = operands[0][2].shape().element_count();
  const int64_t count = static_cast<int64_t>(operands.size());
  if (slices % count != 0) {
    return InvalidArgument(exchange.name(), " has ", slices, " slices for ", count, " devices");
  }
  for (const Literals& sender : operands) {
    for (int64_t i = 0; i < slices; ++i) {
      Literal& output = results[i / (slices / count)][0];
      Int64s sizes = sender[0].shape().dimensions();
      const int64_t from = IndexAt(sender[2], i);
      const int64_t rows = IndexAt(sender[3], i);
      const int64_t to = IndexAt(sender[4], i);
      if (std::min({from, rows, to}) < 0 || rows > sizes[0] - from ||
          rows > output.shape().dimension(0) - to) {
        return InvalidArgument(exchange.name(), " sends ", rows, " rows from row ", from, " of ",
                               sender[0].shape(), " to row ", to, " of ", output.shape());
      }
      sizes[0] = rows;
      CopyBox(sizes, sender[0], View::Of(sender[0].shape(), {from}), output,
              View::Of(output.shape(), {to}));
    }
  }
  return results;
}

absl::StatusOr<Table> ExchangeAll(const Instruction& collective, Mesh mesh, Int64Span ranks,
                                  std::span<const Literals> operands, const Evaluator& evaluator,
                                  WideReducers& wide_reducers) {
  if (IsPermute(collective)) return Permute(collective, mesh, ranks, operands);
  if (collective.is(kRaggedAllToAll)) return RaggedAllToAll(collective, operands);
  HILO_ASSIGN_OR_RETURN(const Int64Lists groups, CollectiveGroups(collective, mesh));
  if (std::ranges::none_of(groups, [&](const Int64s& group) { return group == ranks; })) {
    return Zeros(collective, 1);  // It is left out of a broadcast.
  }
  Table results(ranks.size());
  for (size_t i = 0; i < operands[0].size(); ++i) {
    Literals column;
    for (const Literals& member : operands) column.push_back(member[i]);
    if (collective.is(kAllToAll) && collective.dimensions().empty()) {
      if (i < results.size()) results[i] = std::move(column);
      continue;
    }
    HILO_ASSIGN_OR_RETURN(column, ExchangeOne(collective, column, evaluator, wide_reducers));
    for (size_t m = 0; m < ranks.size(); ++m) results[m].push_back(std::move(column[m]));
  }
  return results;
}

// The results in the shape of the instruction.
absl::StatusOr<Literal> Assembled(const Instruction& collective, const Literals& operands,
                                  Literals results) {
  const Shape& shape = ResultShape(collective);
  absl::StatusOr<Literal> value = Literal();
  if (results.size() == (shape.is_tuple() ? shape.elements().size() : 1)) {
    value = Packed(shape, std::move(results));
  }
  if (value.ok() && value->shape() != shape) {
    return InvalidArgument(collective.name(), " has the shape ", shape,
                           ", which is not for the number of devices in its group");
  }
  if (!value.ok() || &shape == &collective.shape()) return value;
  HILO_ASSIGN_OR_RETURN(const Literal blank, Literal::Create(collective.shape()));
  Literals parts = blank.elements();
  HILO_ASSIGN_OR_RETURN(parts[0], Packed(parts[0].shape(), operands));
  parts[1] = *std::move(value);
  return Literal::Tuple(std::move(parts));
}

}  // namespace

absl::StatusOr<Int64s> Participants(const Instruction& collective, Mesh mesh, int64_t rank) {
  HILO_ASSIGN_OR_RETURN(const Int64Lists lists, IsPermute(collective)
                                                    ? PermutePairs(collective, mesh)
                                                    : CollectiveGroups(collective, mesh));
  Int64s ranks = {rank};
  if (!IsPermute(collective)) {
    const auto group =
        std::ranges::find_if(lists, [&](const Int64s& g) { return Contains(g, rank); });
    return group == lists.end() ? ranks : *group;
  }
  for (size_t i = 0; i < ranks.size(); ++i) {  // All that a chain of pairs connects it to.
    for (const Int64s& pair : lists) {
      if (!Contains(pair, ranks[i])) continue;
      for (int64_t other : pair) {
        if (!Contains(ranks, other)) ranks.push_back(other);
      }
    }
  }
  return ranks;
}

absl::StatusOr<Literals> Exchange(const Instruction& collective, Mesh mesh, Int64Span ranks,
                                  std::span<const Literals> operands, const Evaluator& evaluator,
                                  WideReducers& wide_reducers) {
  HILO_ASSIGN_OR_RETURN(Table results,
                        ExchangeAll(collective, mesh, ranks, operands, evaluator, wide_reducers));
  Literals values;
  for (size_t m = 0; m < ranks.size(); ++m) {
    HILO_ASSIGN_OR_RETURN(values.emplace_back(),
                          Assembled(collective, operands[m], std::move(results[m])));
  }
  return values;
}

}  // namespace hilo::interpreter
