// Copies a prepared module site by site, so that a subclass can add code beside each site.
//
// It takes tuples apart into leaves, and threads two things through loops and branches: the shadow
// of each leaf (shadow_rules.h), and registers, which are the subclass's own variables.
//
//   while (x) { y = log(x); ... }   =>   while (x, shadow of x, epoch, registers) {
//                                          y = log(x); Visit(y); ...; AfterTrip(); ++epoch
//                                        }
#ifndef HILO_TOOLS_DEBUGGER_TRACE_INSTRUMENTER_H_
#define HILO_TOOLS_DEBUGGER_TRACE_INSTRUMENTER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "ir/builder.h"
#include "ir/collective_groups.h"
#include "tools/debugger/trace/sites.h"

namespace hilo::debug::trace {

// An array or a token of the copy.
struct Leaf {
  Instruction* value = nullptr;
  Instruction* shadow = nullptr;  // Of the same dimensions. Null stands for zeros.
  int32_t node = 0;               // In the graph of Instrumenter::flows().
};
using Leaves = std::vector<Leaf>;

class Instrumenter {
 public:
  // The copy has the same parameters, and the tuple of what Finish gives. Call it once.
  std::unique_ptr<Module> Run();

 protected:
  // A variable of the copy, such as a counter. It becomes a carry of each loop that uses it.
  enum class Register : int32_t {};

  // Without a `shadow_type`, nothing has a shadow.
  explicit Instrumenter(const Module& prepared, std::optional<ElementType> shadow_type = {});
  ~Instrumenter();

  // Is called after the copy of each site but a while or conditional. `operands` has the leaves of
  // all its operands. It may give `results` shadows.
  virtual void Visit(Builder& b, SiteId site, const Leaves& operands, Leaves& results) = 0;
  virtual void BeforeLoop(Builder& b, SiteId loop) {}
  virtual void AfterTrip(Builder& b, SiteId loop) {}
  virtual Instructions Finish(Builder& b, const Leaves& result) = 0;

  const std::vector<Site>& sites() const { return sites_; }
  const Instruction& original(SiteId site) const { return *sites_[site].instruction; }
  Mesh mesh() const;

  Register NewRegister(Shape shape, double initial = 0);
  Instruction* Read(Register variable) { return Read(*scope_, variable); }
  void Write(Register variable, Instruction* value);
  void Accumulate(Builder& b, Register variable, Opcode opcode, Instruction* value);

  // Scalars of type u64.
  Instruction* Epoch(Builder& b);
  Instruction* Rank(Builder& b) const;
  // `x` of every rank, along a new first dimension.
  Instruction* FromAllRanks(Builder& b, Instruction* x) const;
  // A vector of `scalars`, each combined over the ranks. 0 is the identity of `merge`.
  Instruction* MergeOverRanks(Builder& b, Opcode merge, ElementType type,
                              Instructions scalars) const;

  // The edges along which shadows flow. A site is the node of its number, and further nodes are
  // where loops and branches join values.
  const std::vector<std::pair<int32_t, int32_t>>& flows() const { return flows_; }
  int32_t node_count() const { return node_count_; }

 private:
  struct Scope;

  Instruction* Read(Scope& scope, Register variable);
  Leaves CopyBody(const Computation& body, std::vector<Leaves> parameters);
  Leaves CopySite(const Instruction& original, const Leaves& operands);
  Leaves CopyLoop(Builder& b, SiteId site, Leaves carried);
  Leaves CopyConditional(Builder& b, SiteId site, const Leaves& operands);
  Instruction* ShadowOrZeros(Builder& b, const Leaf& leaf) const;
  void NoteFlow(const Leaf& from, int32_t to);

  std::unique_ptr<Module> module_;  // Holds the originals too, until Run is done.
  const std::optional<ElementType> shadow_type_;
  const std::vector<Site> sites_;
  SiteId next_site_ = 0;
  Scope* scope_ = nullptr;
  std::vector<std::pair<Shape, double>> registers_;
  std::optional<Register> epoch_;  // If there are loops.
  std::vector<std::pair<int32_t, int32_t>> flows_;
  int32_t node_count_;
};

}  // namespace hilo::debug::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_INSTRUMENTER_H_
