#include "tools/opt/pass_table.h"

#include "codegen/checks/read_back.h"
#include "codegen/gpu/library_matmul.h"
#include "ir/status.h"

namespace hilo::opt {

PassRegistry AllPasses() {
  const PassDefinition of_code_generators[] = {
      {"isolate-library-dots", "Keeps fusion away from the dots that a GPU's library should do",
       IsolateLibraryDots},
      {"read-back-updates", "Copies out what a loop has just updated, for the checkers",
       ReadBackUpdates},
  };
  PassRegistry registry = PassRegistry::Builtin();
  for (const PassDefinition& definition : of_code_generators) {
    const absl::Status status = registry.Register(definition);
    HILO_CHECK(status.ok(), status.message());
  }
  return registry;
}

}  // namespace hilo::opt
