#include "tools/pjrt/compile_options.h"

#include <algorithm>
#include <string>
#include <vector>

#include "google/protobuf/unknown_field_set.h"
#include "ir/status.h"
#include "tools/pjrt/backend.h"

namespace hilo::pjrt {
namespace {

using google::protobuf::UnknownField;

// Numbers of fields, from xla/pjrt/proto/compile_options.proto.
constexpr int kBuildOptions = 3;
constexpr int kOptionOverrides = 7;
constexpr int kReplicas = 4;    // In the build options.
constexpr int kPartitions = 5;  // Likewise.
constexpr int kKey = 1;         // In an entry of a map.

// The values of one field of a message, which are numbers or else strings or messages.
struct Values {
  Int64s numbers;
  std::vector<std::string> strings;
};

absl::StatusOr<Values> ReadField(std::string_view message, int number) {
  google::protobuf::UnknownFieldSet fields;
  if (!fields.ParseFromArray(message.data(), std::ssize(message))) {
    return InvalidArgument("the compile options are not a CompileOptionsProto");
  }
  Values values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const UnknownField& field = fields.field(i);
    if (field.number() != number) continue;
    if (field.type() == UnknownField::TYPE_VARINT) {
      values.numbers.push_back(static_cast<int64_t>(field.varint()));
    } else if (field.type() == UnknownField::TYPE_LENGTH_DELIMITED) {
      values.strings.emplace_back(field.length_delimited());
    }
  }
  return values;
}

absl::Status CheckDevices(std::string_view build_options) {
  for (const int field : {kReplicas, kPartitions}) {
    HILO_ASSIGN_OR_RETURN(const Values counts, ReadField(build_options, field));
    for (const int64_t count : counts.numbers) {
      HILO_RETURN_IF_ERROR(RequireOneDevice(count, field == kReplicas ? "replicas" : "partitions"));
    }
  }
  return absl::OkStatus();
}

absl::Status RequireRowMajor(const Shape& shape, std::string_view what) {
  for (const Shape& leaf : shape.Leaves()) {
    if (!leaf.layout() || (leaf.layout()->IsRowMajor() && leaf.layout()->tiles.empty())) continue;
    return Unimplemented("the layout of ", leaf, " was asked for ", what,
                         ", but arrays on Hilo's devices are row-major and have no tiles");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckCompileOptions(std::string_view options) {
  HILO_ASSIGN_OR_RETURN(const Values build, ReadField(options, kBuildOptions));
  for (const std::string& message : build.strings) HILO_RETURN_IF_ERROR(CheckDevices(message));

  HILO_ASSIGN_OR_RETURN(const Values overrides, ReadField(options, kOptionOverrides));
  std::vector<std::string> names;
  for (const std::string& entry : overrides.strings) {
    HILO_ASSIGN_OR_RETURN(const Values keys, ReadField(entry, kKey));
    names.insert(names.end(), keys.strings.begin(), keys.strings.end());
  }
  if (names.empty()) return absl::OkStatus();
  std::ranges::sort(names);
  return InvalidArgument("Hilo has no compile option ", StrJoin(names, " or "),
                         "; it takes none of XLA's, and its own are in HILO_FLAGS");
}

absl::Status CheckLayouts(const Module& module) {
  if (const std::optional<ProgramShape>& entry = module.header().entry_computation_layout) {
    for (size_t i = 0; i < entry->parameters.size(); ++i) {
      HILO_RETURN_IF_ERROR(RequireRowMajor(entry->parameters[i], StrCat("argument ", i)));
    }
    HILO_RETURN_IF_ERROR(RequireRowMajor(entry->result, "a result"));
  }
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* call : computation->PostOrder()) {
      if (call->Get(attr::kCustomCallTarget) != "LayoutConstraint") continue;
      HILO_RETURN_IF_ERROR(RequireRowMajor(call->shape(), "a value, by with_layout_constraint"));
    }
  }
  return absl::OkStatus();
}

}  // namespace hilo::pjrt
