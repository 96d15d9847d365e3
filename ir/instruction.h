// One operation. There is one class for all opcodes; what differs is in the attributes.
#ifndef HILO_IR_INSTRUCTION_H_
#define HILO_IR_INSTRUCTION_H_

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "ir/attributes.h"
#include "ir/metadata.h"
#include "ir/opcode.h"
#include "ir/shape.h"

namespace hilo {

class Computation;
class Instruction;
class Module;

using Instructions = std::vector<Instruction*>;
using InstructionSpan = absl::Span<Instruction* const>;
using Origins = std::vector<std::shared_ptr<const Origin>>;

// `user->operand(index)` is the instruction that has this use.
struct Use {
  Instruction* user;
  int32_t index;
};

// Where an instruction was written in text. Both count from 1, and are 0 if it was not parsed.
struct TextPosition {
  int32_t line = 0;
  int32_t column = 0;
};

// Owned by its computation. Passes make instructions with a Builder.
class Instruction {
 public:
  Instruction(const Instruction&) = delete;
  Instruction& operator=(const Instruction&) = delete;
  ~Instruction();

  Opcode opcode() const { return opcode_; }
  bool is(Opcode opcode) const { return opcode_ == opcode; }
  const Shape& shape() const { return shape_; }
  void set_shape(Shape shape) { shape_ = std::move(shape); }
  const std::string& name() const { return name_; }
  void set_name(std::string name);  // Its origins keep the name that the input had.

  Computation& parent() const { return *parent_; }
  Module& module() const;
  // Unique in the computation and below its id_bound(), so that a vector can be a side table.
  int32_t id() const { return id_; }
  bool is_root() const;
  // A removed instruction stays valid until Module::Compact, so a walk can step over it.
  bool is_removed() const { return removed_; }

  InstructionSpan operands() const { return operands_; }
  Instruction* operand(int64_t i) const { return operands_[i]; }
  int64_t operand_count() const { return static_cast<int64_t>(operands_.size()); }
  void SetOperand(int64_t i, Instruction* operand);
  void SetOperands(InstructionSpan operands);

  // One for each operand slot that holds this instruction. Any change to operands reorders them.
  absl::Span<const Use> uses() const { return uses_; }
  Instructions Users() const;  // Without repeats.
  // If this is the root, `replacement` becomes the root. A use by `replacement` itself stays.
  void ReplaceAllUsesWith(Instruction* replacement);

  // while: condition, body. conditional: the branches, of which true comes first.
  // select-and-scatter: select, scatter. async-start has its body; async-done has none.
  absl::Span<Computation* const> called_computations() const { return called_; }
  Computation* called_computation(int64_t i = 0) const { return called_[i]; }
  Computation* while_condition() const { return called_[0]; }
  Computation* while_body() const { return called_[1]; }
  void SetCalledComputation(int64_t i, Computation* computation) { called_[i] = computation; }

  InstructionSpan control_predecessors() const;
  InstructionSpan control_successors() const;
  bool has_control_edges() const;
  void AddControlPredecessor(Instruction* predecessor);
  void DropControlEdges();

  const Attributes& attributes() const { return attributes_; }
  Attributes& mutable_attributes() { return attributes_; }
  template <typename T>
  const T& Get(AttributeKey<T> key) const {  // Absent reads as false, 0 or empty.
    return attributes_.Get(key);
  }
  template <typename T>
  T GetOr(AttributeKey<T> key, std::type_identity_t<T> otherwise) const {
    const T* found = attributes_.Find(key);
    return found ? *found : otherwise;
  }
  template <typename T>
  bool Has(AttributeKey<T> key) const {
    return attributes_.Find(key.id) != nullptr;
  }
  template <typename T>
  void Set(AttributeKey<T> key, std::type_identity_t<T> value) {
    attributes_.Set(Attribute(key, std::move(value)));
  }
  const Int64s& dimensions() const { return Get(attr::kDimensions); }
  const Literal& literal() const { return Get(attr::kLiteral); }
  int64_t parameter_number() const { return Get(attr::kParameterNumber); }
  int64_t tuple_index() const { return Get(attr::kIndex); }

  // Of this instruction alone, not of the computations that it calls.
  bool HasSideEffect() const;

  const std::shared_ptr<const Metadata>& metadata() const { return metadata_; }  // May be null.
  void set_metadata(std::shared_ptr<const Metadata> metadata) { metadata_ = std::move(metadata); }
  TextPosition position() const { return position_; }
  void set_position(TextPosition position) { position_ = position; }

  // The instructions of the input module that this one helps to compute. Errors and findings name
  // them. Never empty: an instruction that no pass made is its own origin.
  Origins origins() const;
  // The instruction of the input module whose exact value this is, or null.
  std::shared_ptr<const Origin> equals() const;
  void SetProvenance(Origins origins, std::shared_ptr<const Origin> equals);
  // Records that this instruction now gives the value of `other`, as after a rewrite or CSE.
  void StandInFor(const Instruction& other);

 private:
  friend class Computation;
  struct Extras;

  Instruction(Computation* parent, int32_t id, Opcode opcode, Shape shape);
  Extras& extras();
  void Link(int32_t i);
  void Unlink(int32_t i);

  Computation* parent_;
  int32_t id_;
  Opcode opcode_;
  bool removed_ = false;
  TextPosition position_;
  Shape shape_;
  std::string name_;
  absl::InlinedVector<Instruction*, 2> operands_;
  // operands_[i]->uses_[use_slots_[i]] is our use of it. This makes changing an operand O(1).
  absl::InlinedVector<int32_t, 4> use_slots_;
  absl::InlinedVector<Use, 1> uses_;
  absl::InlinedVector<Computation*, 2> called_;
  Attributes attributes_;
  std::shared_ptr<const Metadata> metadata_;
  // Control edges and provenance. Made on demand, since few parsed instructions have either.
  std::unique_ptr<Extras> extras_;
};

}  // namespace hilo

#endif  // HILO_IR_INSTRUCTION_H_
