// JSON as the tools write it.
#ifndef HILO_TOOLS_RUN_JSON_H_
#define HILO_TOOLS_RUN_JSON_H_

#include <string>

#include "nlohmann/json.hpp"

namespace hilo::run {

using Json = nlohmann::ordered_json;

// Both replace the bytes that are not UTF-8, which the names in a module may have.
std::string ToLine(const Json& json);
std::string ToFile(const Json& json);  // Indented, and with a last newline.

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_JSON_H_
