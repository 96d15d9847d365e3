#include "tools/run/json.h"

namespace hilo::run {
namespace {

std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace

std::string ToLine(const Json& json) { return Dump(json, -1); }
std::string ToFile(const Json& json) { return Dump(json, 2) + "\n"; }

}  // namespace hilo::run
