#include "tools/debugger/commands/json.h"

namespace hilo::debug {
namespace {

// Names in a module need not be UTF-8.
std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace

std::string ToLine(const Json& json) { return Dump(json, -1); }
std::string ToFile(const Json& json) { return Dump(json, 2) + "\n"; }

Json FindingsJson(const std::optional<run::Finding>& finding, const Json& details) {
  run::Report report;
  if (finding) report.findings = {*finding};
  Json findings = Json::parse(run::ToJson(report))["findings"];
  if (finding) findings[0].update(details);
  return {{"findings", findings}};
}

}  // namespace hilo::debug
