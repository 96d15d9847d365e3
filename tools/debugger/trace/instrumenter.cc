#include "tools/debugger/trace/instrumenter.h"

#include <algorithm>
#include <deque>
#include <map>

#include "ir/status.h"
#include "tools/debugger/nan/specials.h"

namespace hilo::debug::trace {
namespace {

using enum Opcode;

constexpr ElementType kCounterType = ElementType::kU64;

// A value of `shape` from the next leaves.
Instruction* Assemble(Builder& b, const Shape& shape, Leaves::const_iterator& next) {
  if (!shape.is_tuple()) return (next++)->value;
  Instructions elements;
  for (const Shape& element : shape.elements()) elements.push_back(Assemble(b, element, next));
  return b.Tuple(elements);
}

void SplitIntoLeaves(Builder& b, Instruction* value, int32_t node, Leaves& leaves) {
  if (!value->shape().is_tuple()) return leaves.push_back({.value = value, .node = node});
  for (int64_t i = 0; i < std::ssize(value->shape().elements()); ++i) {
    SplitIntoLeaves(b, b.GetTupleElement(value, i), node, leaves);
  }
}

// For each leaf that a loop carries, whether its body hands it on untouched.
std::vector<bool> UntouchedLeaves(const Computation& body) {
  const Instruction& root = *body.root();
  if (!root.is(kTuple)) return std::vector<bool>(root.shape().leaf_count());
  std::vector<bool> untouched;
  for (int64_t i = 0; i < root.operand_count(); ++i) {
    const Instruction& element = *root.operand(i);
    untouched.insert(untouched.end(), element.shape().leaf_count(),
                     element.is(kGetTupleElement) && element.tuple_index() == i &&
                         element.operand(0)->is(kParameter));
  }
  return untouched;
}

}  // namespace

// A computation under construction. Unless it is the entry, it takes one flat tuple, which grows as
// the body turns out to need registers.
struct Instrumenter::Scope {
  explicit Scope(Builder builder) : b(std::move(builder)) {}

  Instruction* AddSlot(const Shape& shape) {
    slots.push_back(shape);
    return b.Make(kGetTupleElement, shape, {parameter}, {{attr::kIndex, std::ssize(slots) - 1}});
  }

  Computation* Close(InstructionSpan results) {
    parameter->set_shape(Shape::Tuple(slots));
    return b.Return(b.Tuple(results));
  }

  Builder b;
  Instruction* parameter = nullptr;
  Shapes slots;
  std::vector<Register> imported;  // They take the last slots.
  std::map<Register, Instruction*> values;
};

Instrumenter::Instrumenter(const Module& prepared, std::optional<ElementType> shadow_type)
    : module_(prepared.Clone()),
      shadow_type_(shadow_type),
      sites_(ListSites(*module_)),
      node_count_(static_cast<int32_t>(sites_.size())) {
  if (std::ranges::any_of(sites_, [](const Site& site) { return site.instruction->is(kWhile); })) {
    epoch_ = NewRegister(Shape::Scalar(kCounterType));
  }
}

Instrumenter::~Instrumenter() = default;

std::unique_ptr<Module> Instrumenter::Run() {
  const Computation& entry = *module_->entry();
  Scope top(Builder(*entry.root()).NewComputation(entry.name()));
  scope_ = &top;
  std::vector<Leaves> parameters;
  for (const Instruction* parameter : entry.parameters()) {
    parameters.push_back(CopySite(*parameter, {}));
  }
  const Leaves result = CopyBody(entry, std::move(parameters));
  module_->set_entry(top.b.Return(top.b.Tuple(Finish(top.b, result))));
  module_->RemoveUnreachableComputations();
  scope_ = nullptr;
  return std::move(module_);
}

Mesh Instrumenter::mesh() const { return module_->mesh(); }

Instrumenter::Register Instrumenter::NewRegister(Shape shape, double initial) {
  registers_.emplace_back(std::move(shape), initial);
  return static_cast<Register>(registers_.size() - 1);
}

Instruction* Instrumenter::Read(Scope& scope, Register variable) {
  Instruction*& value = scope.values[variable];
  if (value) return value;
  const auto& [shape, initial] = registers_[static_cast<size_t>(variable)];
  if (!scope.parameter) return value = scope.b.Splat(shape, initial);
  scope.imported.push_back(variable);
  return value = scope.AddSlot(shape);
}

void Instrumenter::Write(Register variable, Instruction* value) {
  Read(variable);  // It needs a slot all the same, for when this scope does not run.
  scope_->values[variable] = value;
}

void Instrumenter::Accumulate(Builder& b, Register variable, Opcode opcode, Instruction* value) {
  Write(variable, b.Binary(opcode, Read(variable), value));
}

Instruction* Instrumenter::Epoch(Builder& b) {
  return epoch_ ? Read(*epoch_) : b.Integer(kCounterType, 0);
}

Instruction* Instrumenter::Rank(Builder& b) const {
  const auto id = [&](Opcode opcode, int64_t count) {
    if (count == 1) return b.Integer(kCounterType, 0);
    return b.Convert(b.Make(opcode, Shape::Scalar(ElementType::kU32), {}), kCounterType);
  };
  Instruction* replica = id(kReplicaId, mesh().replicas);
  Instruction* first = b.Multiply(replica, b.Integer(kCounterType, mesh().partitions));
  return b.Add(first, id(kPartitionId, mesh().partitions));
}

Instruction* Instrumenter::FromAllRanks(Builder& b, Instruction* x) const {
  const Shape& shape = x->shape();
  Instruction* own = b.Reshape(x, Concatenated({1}, shape.dimensions()));
  if (mesh().size() == 1) return own;
  return b.Make(kAllGather, Shape(shape.type(), Concatenated({mesh().size()}, shape.dimensions())),
                {own},
                {{attr::kDimensions, {0}},
                 {attr::kChannelId, 1},
                 {attr::kReplicaGroups, {.groups = {Sequence(mesh().size())}}},
                 {attr::kUseGlobalDeviceIds, true}});
}

Instruction* Instrumenter::MergeOverRanks(Builder& b, Opcode merge, ElementType type,
                                          Instructions scalars) const {
  if (scalars.empty()) return b.Zeros(Shape(type, {0}));
  for (Instruction*& scalar : scalars) scalar = b.Reshape(scalar, {1});
  Instruction* own = b.Concatenate(scalars, 0);
  if (mesh().size() == 1) return own;
  Instruction* all = FromAllRanks(b, own);
  return b.Reduce(all, b.Integer(type, 0), {0}, b.ScalarBinary(merge, type));
}

Leaves Instrumenter::CopyBody(const Computation& body, std::vector<Leaves> parameters) {
  std::vector<Leaves> copies(body.id_bound());
  for (const Instruction* original : body.PostOrder()) {
    Leaves& copy = copies[original->id()];
    if (original->is(kParameter)) {
      copy = std::move(parameters[original->parameter_number()]);
    } else if (original->is(kGetTupleElement)) {
      auto first = copies[original->operand(0)->id()].begin();
      for (int64_t i = 0; i < original->tuple_index(); ++i) {
        first += original->operand(0)->shape().element(i).leaf_count();
      }
      copy.assign(first, first + original->shape().leaf_count());
    } else {
      for (const Instruction* operand : original->operands()) {
        copy.insert(copy.end(), copies[operand->id()].begin(), copies[operand->id()].end());
      }
      if (!original->is(kTuple)) copy = CopySite(*original, copy);
    }
  }
  return std::move(copies[body.root()->id()]);
}

Leaves Instrumenter::CopySite(const Instruction& original, const Leaves& operands) {
  const SiteId site = next_site_++;
  HILO_CHECK(sites_[site].instruction == &original);
  Builder b(scope_->b.computation(), original);
  if (original.is(kWhile)) return CopyLoop(b, site, operands);
  if (original.is(kConditional)) return CopyConditional(b, site, operands);

  Instructions arguments;
  auto next = operands.begin();
  for (const Instruction* operand : original.operands()) {
    arguments.push_back(Assemble(b, operand->shape(), next));
  }
  Leaves results;
  SplitIntoLeaves(b, b.computation().AddClone(original, arguments), site, results);
  if (original.is(kOptimizationBarrier)) {
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = {results[i].value, operands[i].shadow, operands[i].node};
    }
    return results;
  }
  for (const Leaf& operand : operands) NoteFlow(operand, site);
  Visit(b, site, operands, results);
  return results;
}

// The new loop carries the leaves, then the shadows, then the registers.
Leaves Instrumenter::CopyLoop(Builder& b, SiteId site, Leaves carried) {
  const Instruction& loop = original(site);
  BeforeLoop(b, site);
  Scope body(b.NewComputation(loop.while_body()->name()));
  body.parameter = body.b.Parameter(Shape());
  Instructions inits;
  Leaves inside;
  for (Leaf& leaf : carried) {
    NoteFlow(leaf, node_count_);
    leaf.node = node_count_++;
    inits.push_back(leaf.value);
    inside.push_back({.value = body.AddSlot(leaf.value->shape()), .node = leaf.node});
  }
  const std::vector<bool> untouched = UntouchedLeaves(*loop.while_body());
  std::vector<size_t> shadowed;
  for (size_t i = 0; shadow_type_ && i < carried.size(); ++i) {
    const bool may_gain = !untouched[i] && CanHoldSpecials(inits[i]->shape().type());
    if (!carried[i].shadow && !may_gain) continue;
    shadowed.push_back(i);
    inits.push_back(ShadowOrZeros(b, carried[i]));
    inside[i].shadow = body.AddSlot(inits.back()->shape());
  }

  Scope* const outer = std::exchange(scope_, &body);
  const Leaves next = CopyBody(*loop.while_body(), {inside});
  AfterTrip(body.b, site);
  Accumulate(body.b, *epoch_, kAdd, body.b.Integer(kCounterType, 1));
  scope_ = outer;
  Instructions nexts;
  for (size_t i = 0; i < next.size(); ++i) {
    NoteFlow(next[i], carried[i].node);
    nexts.push_back(next[i].value);
  }
  for (const size_t i : shadowed) nexts.push_back(ShadowOrZeros(body.b, next[i]));
  for (const Register variable : body.imported) {
    inits.push_back(Read(variable));
    nexts.push_back(body.values[variable]);
  }

  Builder test = b.NewComputation(loop.while_condition()->name());
  Leaves state;
  SplitIntoLeaves(test, test.Parameter(Shape::Tuple(body.slots)), site, state);
  auto first = state.cbegin();
  test.Return(test.Call(loop.while_condition(), {Assemble(test, loop.shape(), first)}));

  Instruction* copy = b.While(b.Tuple(inits), &test.computation(), body.Close(nexts));
  int64_t slot = 0;
  for (Leaf& leaf : carried) leaf.value = b.GetTupleElement(copy, slot++);
  for (const size_t i : shadowed) carried[i].shadow = b.GetTupleElement(copy, slot++);
  for (const Register variable : body.imported) Write(variable, b.GetTupleElement(copy, slot++));
  return carried;
}

// Each branch returns the leaves, then the shadows and the registers that any branch has.
Leaves Instrumenter::CopyConditional(Builder& b, SiteId site, const Leaves& operands) {
  const Instruction& conditional = original(site);
  struct Branch {
    Scope scope;
    Instructions arguments;
    Leaves results;
  };
  std::deque<Branch> branches;
  std::vector<Register> registers;
  auto next = operands.begin() + 1;
  for (const Computation* body : conditional.called_computations()) {
    Branch& branch = branches.emplace_back(Branch{Scope(b.NewComputation(body->name()))});
    branch.scope.parameter = branch.scope.b.Parameter(Shape());
    Leaves inside(next, next + body->parameter(0)->shape().leaf_count());
    next += std::ssize(inside);
    for (Leaf& leaf : inside) {
      for (Instruction** array : {&leaf.value, &leaf.shadow}) {
        if (!*array) continue;
        branch.arguments.push_back(*array);
        *array = branch.scope.AddSlot((*array)->shape());
      }
    }
    Scope* const outer = std::exchange(scope_, &branch.scope);
    branch.results = CopyBody(*body, {inside});
    scope_ = outer;
    registers.insert(registers.end(), branch.scope.imported.begin(), branch.scope.imported.end());
  }
  std::ranges::sort(registers);
  registers.erase(std::ranges::unique(registers).begin(), registers.end());

  Leaves results(conditional.shape().leaf_count());
  std::vector<size_t> shadowed;
  for (size_t i = 0; i < results.size(); ++i) {
    results[i].node = node_count_++;
    for (const Branch& branch : branches) NoteFlow(branch.results[i], results[i].node);
    const auto has_shadow = [&](const Branch& branch) { return branch.results[i].shadow; };
    if (std::ranges::any_of(branches, has_shadow)) shadowed.push_back(i);
  }
  Instructions arguments = {operands[0].value};
  std::vector<Computation*> bodies;
  for (Branch& branch : branches) {
    Instructions returned;
    for (const Leaf& leaf : branch.results) returned.push_back(leaf.value);
    for (const size_t i : shadowed) {
      returned.push_back(ShadowOrZeros(branch.scope.b, branch.results[i]));
    }
    for (const Register variable : registers) returned.push_back(Read(branch.scope, variable));
    for (const Register variable : branch.scope.imported) {
      branch.arguments.push_back(Read(variable));
    }
    arguments.push_back(b.Tuple(branch.arguments));
    bodies.push_back(branch.scope.Close(returned));
  }

  Instruction* copy = b.Make(kConditional, arguments, {}, bodies);
  int64_t slot = 0;
  for (Leaf& leaf : results) leaf.value = b.GetTupleElement(copy, slot++);
  for (const size_t i : shadowed) results[i].shadow = b.GetTupleElement(copy, slot++);
  for (const Register variable : registers) Write(variable, b.GetTupleElement(copy, slot++));
  return results;
}

Instruction* Instrumenter::ShadowOrZeros(Builder& b, const Leaf& leaf) const {
  return leaf.shadow ? leaf.shadow : b.Zeros(leaf.value->shape().WithType(*shadow_type_));
}

void Instrumenter::NoteFlow(const Leaf& from, int32_t to) {
  if (from.shadow) flows_.emplace_back(from.node, to);
}

}  // namespace hilo::debug::trace
