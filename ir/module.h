// A whole program: computations, one of which is the entry.
#ifndef HILO_IR_MODULE_H_
#define HILO_IR_MODULE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/computation.h"
#include "ir/mesh.h"

namespace hilo {

struct ProgramShape {
  std::vector<Shape> parameters;
  Shape result;
};

// A part of a parameter whose buffer the caller gives up.
struct BufferDonor {
  int64_t parameter = 0;
  Int64s index;
  bool operator==(const BufferDonor&) const = default;
};

// What the `HloModule` line and the tables after it say.
struct ModuleHeader {
  std::string name;
  bool is_scheduled = false;
  std::optional<ProgramShape> entry_computation_layout;
  Aliases input_output_alias;  // Alias::operand is the number of a parameter.
  std::vector<BufferDonor> buffer_donors;
  int64_t replica_count = 1;
  int64_t num_partitions = 1;
  // With several partitions: whether this is the program of one of them, or else the whole program,
  // which the partitioner has yet to split. A reader always sets it. See Module::mesh.
  std::optional<bool> is_partitioned;
  // If a reader had to infer that, what it went by: "it is scheduled".
  std::string partitioning_evidence;
  StringPairs frontend_attributes;
  StringPairs other;  // Further attributes, with their values as written.
  StackFrameIndex stack_frames;
  TextPosition position;
};

class Module {
 public:
  explicit Module(std::string name = "module");
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  const std::string& name() const { return header_.name; }
  const ModuleHeader& header() const { return header_; }
  ModuleHeader& header() { return header_; }

  // The ranks that run the module as it stands. One that is not partitioned runs whole, on one
  // partition. `replicas`, unless it is 0, takes the place of the header's replica_count.
  Mesh mesh(int64_t replicas = 0) const;

  Computation* entry() const { return entry_; }
  void set_entry(Computation* entry) { entry_ = entry; }

  // `name` must be unused; FreshName gives one that is.
  Computation* AddComputation(std::string name);
  // A copy with fresh names, which calls the same computations as `model` does.
  Computation* CloneComputation(const Computation& model);

  // Every computation, unreachable ones too, with callees before their callers. Otherwise they are
  // in the order in which they were added. The module may be changed while the list is walked.
  std::vector<Computation*> PostOrder() const;
  int64_t InstructionCount() const;

  // Deletes the computations that the entry does not reach. Returns whether there were any.
  bool RemoveUnreachableComputations();
  // Frees removed instructions and renumbers ids. The pass manager does so between passes.
  void Compact();

  // A copy with the same names and provenance.
  std::unique_ptr<Module> Clone() const;

  // A name that nothing in the module has ever had: "add.17" from "add" or "add.3".
  std::string FreshName(std::string_view base);

 private:
  friend class Instruction;

  void NoteName(std::string_view name);

  ModuleHeader header_;
  std::vector<std::unique_ptr<Computation>> computations_;
  Computation* entry_ = nullptr;
  int64_t highest_suffix_ = 0;  // The largest N of any name "x.N". Fresh names count on from it.
};

}  // namespace hilo

#endif  // HILO_IR_MODULE_H_
