// What --report writes. Scripts read the keys, so add to them and change none.
#ifndef HILO_TOOLS_DEBUGGER_COMMANDS_JSON_H_
#define HILO_TOOLS_DEBUGGER_COMMANDS_JSON_H_

#include <optional>
#include <string>

#include "nlohmann/json.hpp"
#include "tools/run/report.h"

namespace hilo::debug {

using Json = nlohmann::ordered_json;

std::string ToLine(const Json& json);
std::string ToFile(const Json& json);

// {"findings": [...]}, with the keys of hilo-run's report and those of `details`.
Json FindingsJson(const std::optional<run::Finding>& finding, const Json& details);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_COMMANDS_JSON_H_
