// What --profile writes.
#ifndef HILO_TOOLS_RUN_PROFILE_TRACE_H_
#define HILO_TOOLS_RUN_PROFILE_TRACE_H_

#include <string>

#include "runtime/executable.h"
#include "runtime/profile.h"

namespace hilo::run {

// In the trace event format, which Perfetto and chrome://tracing open. Each event names the
// instruction of the input module that its command works for, with its source line.
std::string ToTraceJson(const Profile& profile, const Executable& executable);

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_PROFILE_TRACE_H_
