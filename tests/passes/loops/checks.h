// What the tests of the loop passes share.
#ifndef HILO_TESTS_PASSES_LOOPS_CHECKS_H_
#define HILO_TESTS_PASSES_LOOPS_CHECKS_H_

#include <memory>
#include <string>
#include <vector>

#include "ir/compare_literals.h"
#include "ir/formats/printer.h"
#include "ir/interpreter/interpreter.h"
#include "passes/hooks.h"
#include "passes/registry.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {

// Runs `pipeline`, and verifies the module after each pass. Returns whether it changed.
inline bool RunPasses(Module& module, const std::string& pipeline) {
  PassManager passes;
  EXPECT_OK(PassRegistry::Builtin().AddPipeline(pipeline, passes));
  passes.AddHook(VerifyAfterEachPass());
  const absl::StatusOr<bool> changed = passes.Run(module);
  EXPECT_OK(changed);
  return changed.value_or(false);
}

inline void ExpectSameResults(const Module& got, const Module& want,
                              const std::vector<Literal>& arguments, const ErrorBounds& bounds) {
  ASSERT_OK_AND_ASSIGN(const Literal wanted, Interpret(want, arguments));
  ASSERT_OK_AND_ASSIGN(const Literal result, Interpret(got, arguments));
  EXPECT_EQ(FindMismatch(result, wanted, bounds), std::nullopt);
}

inline int CountInstructions(const Module& module, Opcode opcode, const std::string& shape = "") {
  int count = 0;
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      count +=
          instruction->is(opcode) && (shape.empty() || instruction->shape().ToString() == shape);
    }
  }
  return count;
}

}  // namespace hilo

#endif  // HILO_TESTS_PASSES_LOOPS_CHECKS_H_
