#include "tools/run/profile_trace.h"

#include <cmath>
#include <map>
#include <utility>

#include "ir/source_place.h"
#include "runtime/commands/command_origin.h"
#include "runtime/commands/program.h"
#include "tools/run/json.h"

namespace hilo::run {
namespace {

// To the nanosecond.
double Microseconds(double seconds) { return std::round(seconds * 1e9) / 1e3; }

// By the name of the command.
std::map<std::string, Json> DescribeOrigins(const Executable& executable) {
  std::map<std::string, Json> origins;
  const auto describe = [&](const Command& command) {
    const Origin* origin = OriginOfOutput(command, 0);
    if (origin == nullptr) return absl::OkStatus();
    const SourcePlace place = SourcePlaceOf(*origin, executable.source().header().stack_frames);
    Json json = {{"instruction", place.instruction}};
    if (!place.op_name.empty()) json["op_name"] = place.op_name;
    if (!place.call_stack.empty()) json["source"] = place.SourceLine();
    origins.try_emplace(command.name, std::move(json));
    return absl::OkStatus();
  };
  Walk(executable.program().root, describe).IgnoreError();
  return origins;
}

}  // namespace

std::string ToTraceJson(const Profile& profile, const Executable& executable) {
  const std::map<std::string, Json> origins = DescribeOrigins(executable);
  const std::vector<ProfileEvent> events = profile.events();
  std::map<std::string, int> rows;
  for (const ProfileEvent& event : events) rows[event.row] = 0;

  // One event at a time, since a long loop makes millions.
  std::string text = "{\"traceEvents\": [";
  const char* separator = "\n";
  const auto add = [&](const Json& event) {
    text += std::exchange(separator, ",\n") + ToLine(event);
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
