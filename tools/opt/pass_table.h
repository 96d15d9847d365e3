// The passes that hilo-opt knows by name.
#ifndef HILO_TOOLS_OPT_PASS_TABLE_H_
#define HILO_TOOLS_OPT_PASS_TABLE_H_

#include "passes/registry.h"

namespace hilo::opt {

// PassRegistry::Builtin, and the passes of a platform's pipeline that are part of a code generator.
PassRegistry AllPasses();

}  // namespace hilo::opt

#endif  // HILO_TOOLS_OPT_PASS_TABLE_H_
