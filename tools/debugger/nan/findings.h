// A diagnosis as the report has it. Scripts read the keys, so add to them and change none.
#ifndef HILO_TOOLS_DEBUGGER_NAN_FINDINGS_H_
#define HILO_TOOLS_DEBUGGER_NAN_FINDINGS_H_

#include <vector>

#include "tools/debugger/finding.h"
#include "tools/debugger/nan/diagnosis.h"

namespace hilo::debug {

// The origin, and then the others. docs/debugging.md lists the keys.
std::vector<Finding> FindingsOf(const Diagnosis& diagnosis);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_NAN_FINDINGS_H_
