#include "tools/debugger/trace/fill_reason.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "ir/compare_literals.h"
#include "ir/status.h"
#include "ir/worklist.h"

namespace hilo::debug::trace {
namespace {

using enum Opcode;

// Whether each element of the result stands for one element of the one operand.
bool IsView(const Instruction& x) {
  return x.is(kBroadcast) || x.is(kReshape) || x.is(kConvert) || x.is(kCopy) || x.is(kTranspose);
}

bool IsPredicate(const Instruction& x) {
  return x.shape().is_array() && x.shape().type() == ElementType::kPred;
}

// The last site of `instruction` before `user`, a site that reads it.
SiteId SiteBefore(const std::vector<Site>& sites, SiteId user, const Instruction* instruction) {
  SiteId site = user - 1;
  while (site != kNoSite && sites[site].instruction != instruction) --site;
  return site;
}

struct Element {
  const Instruction* array;
  Int64s index;

  int64_t position() const {
    int64_t position = 0;
    for (int64_t d = 0; d < std::ssize(index); ++d) {
      position = position * array->shape().dimension(d) + index[d];
    }
    return position;
  }
};

Element BehindView(const Element& view) {
  const Instruction* operand = view.array->operand(0);
  if (view.array->is(kBroadcast)) return {operand, Select(view.index, view.array->dimensions())};
  if (view.array->is(kTranspose)) {
    return {operand, Select(view.index, InversePermutation(view.array->dimensions()))};
  }
  return {operand, IndexOfPosition(operand->shape().dimensions(), view.position())};
}

// The first element that an `and`, an `or` or a reduction of predicates read, and that has the
// value of its result. Nothing for any other instruction.
std::optional<Element> DecidingOperand(const Element& result, const ProbedValues& probed,
                                       bool value) {
  const Instruction& logic = *result.array;
  if (!logic.is(kAnd) && !logic.is(kOr) && !logic.is(kReduce)) return std::nullopt;
  for (const auto& [number, part] : probed.operands) {
    for (int64_t i = 0; i < part.shape().element_count(); ++i) {
      if ((part.GetBits(i) != 0) != value) continue;
      if (!logic.is(kReduce)) return Element{logic.operand(number), result.index};
      Int64s index = IndexOfPosition(part.shape().dimensions(), i);
      const Int64s kept = Complement(part.shape().rank(), logic.dimensions());
      for (size_t d = 0; d < kept.size(); ++d) index[kept[d]] = result.index[d];
      return Element{logic.operand(number), index};
    }
  }
  return std::nullopt;
}

// Whether negative indices have had the size added to them, as NumPy's indexing does.
bool CountsFromEnd(const Instruction* indices) {
  UniqueWorklist<const Instruction*> pending(indices);
  while (const Instruction* x = pending.Pop()) {
    if (x->is(kSelect) && x->operand(1)->is(kAdd) && x->operand(1)->operand(0) == x->operand(2)) {
      return true;
    }
    if (!IsView(*x) && !x->is(kConcatenate)) continue;
    for (const Instruction* operand : x->operands()) pending.Push(operand);
  }
  return false;
}

// Empty unless `test` compares the gather's indices with a bound.
std::string IndexOutOfRange(const Instruction& gather, const Instruction& test,
                            const Decision& decision) {
  const Shape& indices = gather.operand(1)->shape();
  const int64_t last = indices.rank() - 1;
  if (!test.is(kCompare) || CanHoldSpecials(test.operand(0)->shape().type()) ||
      test.shape().dimensions() != indices.dimensions() ||
      gather.Get(attr::kIndexVectorDim) != last) {
    return "";
  }
  Int64s place = IndexOfPosition(indices.dimensions(), decision.event.element);
  const int64_t dimension = gather.Get(attr::kStartIndexMap)[place[last]];
  place.pop_back();
  const Shape& array = gather.operand(0)->shape();
  int64_t index = decision.probed.operands[0].values.GetInteger(0);
  if (index < 0 && CountsFromEnd(test.operand(0))) index -= array.dimension(dimension);

  std::string text = StrCat("index ", index, " is out of range for ");
  const int64_t length = gather.Get(attr::kSliceSizes)[dimension];
  if (length > 1) StrAppend(text, "a slice of ", length, " in ");
  StrAppend(text, "dimension ", dimension, " of ", array);
  if (!place.empty()) StrAppend(text, "; it is at [", StrJoin(place, ", "), "] of the indices");
  return text;
}

// `status` is what LAPACK calls INFO.
std::string CallFailed(const std::string& target, int64_t status) {
  const auto is = [&](const char* routine) { return absl::StrContains(target, routine); };
  const std::string evidence = StrCat(target, " gave the status ", status);
  if (status > 0 && is("potrf")) {
    return StrCat("the matrix is not positive definite, from its leading minor of order ", status,
                  " on (", evidence, ")");
  }
  if (status > 0 && is("gtsv")) return StrCat("the matrix is singular (", evidence, ")");
  if (is("evd") || is("geev") || is("gees") || is("gesdd") || is("gesvd")) {
    return StrCat("the matrix is not finite, or the iteration did not converge (", evidence, ")");
  }
  return evidence;
}

// "0 > 0 is false, in gt.1"
std::string Outcome(const Instruction& test, const ProbedValues& probed) {
  constexpr std::array<std::string_view, 6> kSigns = {" == ", " != ", " < ", " <= ", " > ", " >= "};
  std::vector<std::string> operands;
  for (const ProbedValues::Operand& operand : probed.operands) {
    operands.push_back(FormatElement(operand.values, 0));
  }
  const std::string formula =
      test.is(kCompare)
          ? StrCat(operands[0], kSigns[static_cast<size_t>(test.Get(attr::kDirection))],
                   operands[1])
          : StrCat(Name(test.opcode()), "(", StrJoin(operands, ", "), ")");
  return StrCat(formula, " is ", probed.value.GetBits(0) != 0 ? "true" : "false", ", in ",
                test.origins()[0]->instruction);
}

}  // namespace

std::vector<SiteId> SelectsOf(const std::vector<Site>& sites, SiteId constant) {
  UniqueWorklist<const Instruction*> views(sites[constant].instruction);
  while (const Instruction* view = views.Pop()) {
    for (const Instruction* user : view->Users()) {
      if (IsView(*user) || user->is(kComplex)) views.Push(user);
    }
  }
  std::vector<SiteId> selects;
  for (SiteId site = constant; site < std::ssize(sites); ++site) {
    const Instruction& x = *sites[site].instruction;
    if (x.is(kSelect) && (views.WasPushed(x.operand(1)) || views.WasPushed(x.operand(2)))) {
      selects.push_back(site);
    }
  }
  return selects;
}

absl::StatusOr<std::optional<Decision>> FindDecision(const Module& prepared,
                                                     const ModuleRunner& run,
                                                     const std::vector<Site>& sites,
                                                     const Event& choice, bool value) {
  constexpr int kMostRuns = 12;  // The tests of JAX's library are under half as deep.
  const Instruction* predicate = sites[choice.site].instruction->operand(0);
  Element element = {predicate, IndexOfPosition(predicate->shape().dimensions(), choice.element)};
  for (int runs = 0; runs < kMostRuns;) {
    const Instruction& x = *element.array;
    if ((IsView(x) || x.is(kNot)) && IsPredicate(*x.operand(0))) {
      value = value != x.is(kNot);
      element = BehindView(element);
      continue;
    }
    const bool is_test = x.is(kCompare) || x.is(kIsFinite);
    if (!IsPredicate(x) || !(is_test || x.is(kAnd) || x.is(kOr) || x.is(kReduce))) break;
    Event event = choice;
    event.site = SiteBefore(sites, choice.site, &x);
    event.element = element.position();
    HILO_ASSIGN_OR_RETURN(std::vector<ProbedValues> probes, Probe(prepared, run, {event}));
    ++runs;
    if (is_test) return Decision{event, std::move(probes[0])};
    std::optional<Element> operand = DecidingOperand(element, probes[0], value);
    if (!operand) break;
    element = *std::move(operand);
  }
  return std::nullopt;
}

std::optional<Event> CallBehind(const std::vector<Site>& sites, const Decision& decision) {
  const Instruction& status = *sites[decision.event.site].instruction->operand(0);
  if (!status.is(kGetTupleElement) || !status.operand(0)->is(kCustomCall) ||
      CanHoldSpecials(status.shape().type())) {
    return std::nullopt;
  }
  Event call = decision.event;
  call.site = SiteBefore(sites, call.site, status.operand(0));
  for (int64_t i = 0; i < status.tuple_index(); ++i) {
    call.leaf += status.operand(0)->shape().element(i).leaf_count();
  }
  return call;
}

const Instruction* GuardedGather(const Instruction& choice) {
  return choice.is(kSelect) && choice.operand(1)->is(kGather) ? choice.operand(1) : nullptr;
}

std::string ReasonFor(const std::vector<Site>& sites, SiteId choice,
                      const std::optional<Decision>& decision) {
  if (!decision) return "";
  const Instruction& test = *sites[decision->event.site].instruction;
  if (const Instruction* gather = GuardedGather(*sites[choice].instruction)) {
    if (std::string text = IndexOutOfRange(*gather, test, *decision); !text.empty()) return text;
  }
  if (const std::optional<Event> call = CallBehind(sites, *decision)) {
    return CallFailed(sites[call->site].instruction->Get(attr::kCustomCallTarget),
                      decision->probed.operands[0].values.GetInteger(0));
  }
  return Outcome(test, decision->probed);
}

}  // namespace hilo::debug::trace
