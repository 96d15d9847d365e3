// An entry of a check log, on a web page.
#ifndef HILO_TOOLS_DEBUGGER_HTML_LOG_NODE_H_
#define HILO_TOOLS_DEBUGGER_HTML_LOG_NODE_H_

#include "runtime/checks/check_log.h"
#include "tools/debugger/html/page.h"

namespace hilo::debug {

// A box that says which buffer the entry is of, and what it held.
PathNode NodeFor(const CheckLog& log, const CheckEntry& entry, Tone tone);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_HTML_LOG_NODE_H_
