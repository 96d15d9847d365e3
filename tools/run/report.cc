#include "tools/run/report.h"

#include <cmath>
#include <map>
#include <utility>

#include "ir/str_cat.h"
#include "nlohmann/json.hpp"
#include "runtime/commands/command_origin.h"
#include "runtime/commands/program.h"

namespace hilo::run {
namespace {

using Json = nlohmann::ordered_json;

// Names in a module need not be UTF-8.
std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

Json Encode(const Finding& finding) {
  Json json = {{"kind", finding.kind},
               {"instruction", finding.instruction},
               {"computation", finding.computation},
               {"op_name", finding.op_name},
               {"source_file", finding.source_file},
               {"source_line", finding.source_line},
               {"iterations", finding.iterations}};
  if (!finding.details.empty()) json.update(Json::parse(finding.details));
  return json;
}

void AddCounters(const SimulatorCounters& counters, Json& json) {
  json["launches"] = counters.launches;
  json["bytes_read"] = counters.bytes_read;
  json["bytes_written"] = counters.bytes_written;
  json["bank_conflicts"] = counters.bank_conflicts;
  json["sector_efficiency"] = counters.bytes_in_touched_sectors == 0
                                  ? 1.0
                                  : static_cast<double>(counters.bytes_requested) /
                                        static_cast<double>(counters.bytes_in_touched_sectors);
}

// To the nanosecond.
double Microseconds(double seconds) { return std::round(seconds * 1e9) / 1e3; }

// By the name of the command.
std::map<std::string, Json> DescribeOrigins(const Executable& executable) {
  std::map<std::string, Json> origins;
  const auto describe = [&](const Command& command) {
    const Origin* origin = OriginOfOutput(command, 0);
    if (origin == nullptr) return absl::OkStatus();
    const Finding place = FindingAt("", *origin, executable.source().header().stack_frames);
    Json json = {{"instruction", place.instruction}};
    if (!place.op_name.empty()) json["op_name"] = place.op_name;
    if (!place.source_file.empty())
      json["source"] = StrCat(place.source_file, ":", place.source_line);
    origins.try_emplace(command.name, std::move(json));
    return absl::OkStatus();
  };
  Walk(executable.program().root, describe).IgnoreError();
  return origins;
}

}  // namespace

Finding FindingAt(std::string kind, const Origin& origin, const StackFrameIndex& frames) {
  Finding finding = {std::move(kind), origin.instruction, origin.computation};
  if (origin.metadata) finding.op_name = origin.metadata->op_name;
  if (const std::vector<SourceLocation> stack = CallStack(origin, frames); !stack.empty()) {
    finding.source_file = stack[0].file;
    finding.source_line = stack[0].line;
  }
  return finding;
}

std::string ToJson(const Report& report) {
  Json json = {{"platform", report.platform},
               {"arch", report.arch},
               {"compile_seconds", report.compile_seconds},
               {"run_seconds", report.run_seconds},
               {"temp_bytes", report.temp_bytes},
               {"kernels", report.kernels},
               {"findings", Json::array()}};
  for (const Finding& finding : report.findings) json["findings"].push_back(Encode(finding));
  if (report.mismatch) json["mismatch"] = *report.mismatch;
  if (!report.blas_library.empty()) json["blas"] = report.blas_library;
  if (report.counters) AddCounters(*report.counters, json);
  return Dump(json, 2) + "\n";
}

std::string ToTraceJson(const Profile& profile, const Executable& executable) {
  const std::map<std::string, Json> origins = DescribeOrigins(executable);
  const std::vector<ProfileEvent> events = profile.events();
  std::map<std::string, int> rows;
  for (const ProfileEvent& event : events) rows[event.row] = 0;

  // One event at a time, since a long loop makes millions.
  std::string text = "{\"traceEvents\": [";
  const char* separator = "\n";
  const auto add = [&](const Json& event) {
    text += std::exchange(separator, ",\n") + Dump(event, -1);
  };
  int count = 0;
  for (auto& [name, id] : rows) {
    id = ++count;
    add({{"ph", "M"},
         {"name", "thread_name"},
         {"pid", 1},
         {"tid", id},
         {"args", {{"name", name}}}});
  }
  for (const ProfileEvent& event : events) {
    const auto origin = origins.find(event.name);
    add({{"ph", "X"},
         {"name", event.name},
         {"pid", 1},
         {"tid", rows[event.row]},
         {"ts", Microseconds(event.start_seconds)},
         {"dur", Microseconds(event.end_seconds - event.start_seconds)},
         {"args", origin == origins.end() ? Json::object() : origin->second}});
  }
  return text + "\n]}\n";
}

}  // namespace hilo::run
