// The driver for passes that are a set of local rules. With pattern.h, a rule is a few lines:
//
//   // -(-x) => x
//   Instruction* FoldDoubleNegate(Rewriter& r, const Instruction& instruction) {
//     Instruction* x;
//     if (!Matches(instruction, Op(Opcode::kNegate, Op(Opcode::kNegate, Any(x))))) return nullptr;
//     return x;
//   }
//   absl::StatusOr<bool> MyPass(Module& module) { return Rewrite(module, FoldDoubleNegate); }
#ifndef HILO_PASSES_REWRITE_H_
#define HILO_PASSES_REWRITE_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "ir/builder.h"
#include "ir/module.h"

namespace hilo {

// A Builder for the instruction at hand, made only if a rule builds something: `r->Negate(x)`.
class Rewriter {
 public:
  explicit Rewriter(const Instruction& origin) : origin_(origin) {}

  Builder& operator*() { return builder_ ? *builder_ : builder_.emplace(origin_); }
  Builder* operator->() { return &**this; }

 private:
  const Instruction& origin_;
  std::optional<Builder> builder_;
};

// Returns an instruction with the same value, new or old, or null having built nothing. Rules must
// make progress: what a rule builds is rewritten in its turn.
using RewriteRule = absl::FunctionRef<Instruction*(Rewriter&, const Instruction&)>;

// Applies `rule` to each live instruction that the entry reaches, operands first, and removes what
// that leaves dead. A replacement gets the layout of what it replaces, where that matters. Returns
// whether anything changed.
//
// It stays out of fusions, async bodies and the computations of custom calls, and skips an
// instruction that has control edges, a sharding or a dynamic size.
bool Rewrite(Module& module, RewriteRule rule);

}  // namespace hilo

#endif  // HILO_PASSES_REWRITE_H_
