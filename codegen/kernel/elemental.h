// Computes any element of any instruction in a fusion, for all targets and any number of lanes.
// The emitters of whole kernels only choose loops and say which elements they want:
//
//   ElementalEmitter emitter(b, fusion);
//   b.For(0, size, 1, [&](Value i) {
//     Index at = emitter.Bind(i, size);
//     emitter.StoreResult(0, at, emitter.Get(root, at));
//   });
//
// Each pair of instruction and index is emitted once, so code size is the number of such pairs.
#ifndef HILO_CODEGEN_KERNEL_ELEMENTAL_H_
#define HILO_CODEGEN_KERNEL_ELEMENTAL_H_

#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "codegen/kernel/element.h"
#include "codegen/kernel/index_emitter.h"
#include "ir/fusion.h"

namespace hilo {

// The buffers of a fusion's kernel: operands, results, and a scratch buffer if it asks for one. The
// index type is 32 bits on a GPU where all of the fusion's arrays allow.
KernelSignature SignatureOf(const Instruction& fusion, const Target& target,
                            bool with_scratch = false);

// Applies a reducer or comparator, and gives the leaves of its root.
Elements EmitScalarComputation(KernelBuilder& b, const Computation& computation,
                               absl::Span<const Element> arguments);

class ElementalEmitter {
 public:
  ElementalEmitter(KernelBuilder& b, const Instruction& fusion);
  ElementalEmitter(const ElementalEmitter&) = delete;
  ElementalEmitter& operator=(const ElementalEmitter&) = delete;

  KernelBuilder& builder() const { return b_; }
  IndexEmitter& indices() { return indices_; }
  IndexContext& context() { return indices_.context(); }
  // See IndexEmitter::Bind. On a GPU, `base` must be a multiple of `lanes`.
  Index Bind(Value base, int64_t extent, int lanes = 1, Value mask = {}) {
    return indices_.Bind(base, extent, lanes, mask);
  }

  // An element has fewer lanes than `at` if it is the same in all. A reduce, reduce-window, dot or
  // convolution becomes a loop, right here, unless it is known.
  Element Get(const Instruction* instruction, Index at);
  // Of a tuple-shaped instruction, one for each array.
  Elements GetAll(const Instruction* instruction, Index at);
  // Gives `otherwise` where the position's conditions fail.
  Element GetOr(const Instruction* instruction, const Position& position, const Element& otherwise);

  // Says what an element is, as a hero's emitter does for the instructions after the hero. It holds
  // until the loop or branch that defines `elements` closes.
  void Define(const Instruction* instruction, Index at, Elements elements);
  bool IsKnown(const Instruction* instruction, Index at) const;

  // From now on `load` gives the elements of `parameter`, as from a copy in shared memory.
  void Redirect(const Instruction* parameter, std::function<Element(Index)> load) {
    redirected_[parameter] = std::move(load);
  }

  Value ResultBuffer(int64_t result) const;
  Value ScratchBuffer() const;
  // An operand may share a result's buffer, so get all results at an index before storing any.
  void StoreResult(int64_t result, Index at, const Element& element, Value mask = {});
  // Does so for those of `results`, the fusion's, that have `count` elements.
  void StoreResults(absl::Span<const Instruction* const> results, int64_t count, Index at);

 private:
  Elements Emit(const Instruction& instruction, Index at);
  Element EmitIota(const Instruction& iota, Index at);
  Element EmitConstant(const Instruction& constant, Index at);
  Element EmitConcatenate(const Instruction& concatenate, Index at);

  KernelBuilder& b_;
  const Instruction& fusion_;
  IndexEmitter indices_;
  absl::flat_hash_map<std::pair<const Instruction*, Index>, Elements> known_;
  absl::flat_hash_map<const Instruction*, std::function<Element(Index)>> redirected_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_ELEMENTAL_H_
