// The text parser and the verifier, behind the unwrapping of pasted text.
#include "tests/fuzz/reprint.h"

namespace {

// A few characters can stand for gigabytes of zeros, which are too slow to print.
bool HasLargeConstant(const hilo::Module& module) {
  constexpr int64_t kMostBytes = 1 << 20;
  for (const hilo::Computation* computation : module.PostOrder()) {
    for (const hilo::Instruction* instruction : computation->PostOrder()) {
      for (const hilo::Literal& leaf : instruction->Get(hilo::attr::kLiteral).Leaves()) {
        if (!leaf.is_elided() && leaf.shape().byte_size() > kMostBytes) return true;
      }
    }
  }
  return false;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const absl::StatusOr<hilo::ModuleFile> file = hilo::ParseModuleFile({data, size});
  if (file.ok() && !HasLargeConstant(*file->module)) hilo::CheckReprints(*file->module);
  return 0;
}
