// A function: a graph of instructions with numbered parameters and one root.
#ifndef HILO_IR_COMPUTATION_H_
#define HILO_IR_COMPUTATION_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ir/instruction.h"

namespace hilo {

struct KernelPlan;  // In ir/kernel_plan.h.

// Owned by its module. Several instructions may call one computation.
class Computation {
 public:
  Computation(const Computation&) = delete;
  Computation& operator=(const Computation&) = delete;
  ~Computation();

  const std::string& name() const { return name_; }
  Module& parent() const { return *parent_; }
  // Empty for the main thread.
  const std::string& execution_thread() const { return execution_thread_; }
  void set_execution_thread(std::string thread) { execution_thread_ = std::move(thread); }

  Instruction* root() const { return root_; }
  void set_root(Instruction* root) { root_ = root; }
  // In the order of their numbers. Until the module is verified, a number may have none: null.
  InstructionSpan parameters() const { return parameters_; }
  Instruction* parameter(int64_t number) const { return parameters_[number]; }

  // For the body of a fusion, what the fusion pass has decided about its kernel. Otherwise null.
  // The plan names instructions of this computation, so adding or removing one drops it.
  const KernelPlan* kernel_plan() const { return kernel_plan_.get(); }
  void set_kernel_plan(std::shared_ptr<const KernelPlan> plan) { kernel_plan_ = std::move(plan); }

  int64_t instruction_count() const { return instruction_count_; }
  int32_t id_bound() const { return id_bound_; }  // Above every Instruction::id().

  // Every instruction, dead ones too, after its operands and control predecessors. It keeps the
  // order in which they were added wherever that is valid, so in a scheduled module it is the
  // schedule. The result is a snapshot: the computation may be changed while it is walked.
  Instructions PostOrder() const;
  // Makes `order`, a valid order of all the instructions, what PostOrder() gives.
  void SetOrder(InstructionSpan order);

  // Adds an instruction that is its own origin, and checks nothing. This is for readers of
  // modules; passes use a Builder. An empty name gets a fresh one. The caller bounds a parameter's
  // number, since a table of that size is made.
  Instruction* Add(Opcode opcode, Shape shape, InstructionSpan operands, Attributes attributes = {},
                   absl::Span<Computation* const> called = {}, std::string name = "");

  // Adds a copy of `model`, from any computation, over `operands`. It has the model's metadata and
  // provenance, a fresh name unless one is given, and no control edges.
  Instruction* AddClone(const Instruction& model, InstructionSpan operands, std::string name = "");

  // Removes an instruction that has no uses and is not the root. Its control predecessors come to
  // precede its control successors. Removing a parameter leaves a gap for the caller to close.
  void Remove(Instruction* instruction);

  // Gives the uses, rootness and control edges of `old` to `replacement`, which has the same value.
  // Then removes `old`, and every instruction that was only there to compute it. It keeps
  // parameters, and instructions that have a side effect or call a computation with one.
  // If `old` has control edges, `replacement` must be new, or taking them could close a cycle.
  void Replace(Instruction* old, Instruction* replacement);

  // Makes `parameters[i]` parameter number i. The list must have all of the parameters.
  void RenumberParameters(InstructionSpan parameters);

 private:
  friend class Module;

  Computation(Module* parent, std::string name);
  void Compact();

  Module* parent_;
  std::string name_;
  std::string execution_thread_;
  std::vector<std::unique_ptr<Instruction>> instructions_;  // Removed ones too, until Compact.
  Instructions parameters_;
  Instruction* root_ = nullptr;
  std::shared_ptr<const KernelPlan> kernel_plan_;
  int64_t instruction_count_ = 0;
  int32_t id_bound_ = 0;
};

// Whether `instruction`, or anything that it calls at any depth, has a side effect.
bool HasSideEffectWithin(const Instruction& instruction);

}  // namespace hilo

#endif  // HILO_IR_COMPUTATION_H_
