// What --report writes for a run. Scripts read the keys, so add to them and change none.
#ifndef HILO_TOOLS_DEBUGGER_REPORT_H_
#define HILO_TOOLS_DEBUGGER_REPORT_H_

#include <string>
#include <vector>

#include "tools/debugger/finding.h"
#include "tools/run/statistics.h"

namespace hilo::debug {

struct Report {
  run::Statistics run;
  std::vector<Finding> findings;  // The first is the origin.
};

std::string ToJson(const Report& report);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_REPORT_H_
