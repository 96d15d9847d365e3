#include "ir/formats/text/header_text.h"

#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "ir/formats/near_name.h"
#include "ir/formats/text/attribute_text.h"
#include "ir/partitioning.h"

namespace hilo {
namespace {

constexpr std::string_view kKeys[] = {
    "is_scheduled",  "entry_computation_layout", "input_output_alias",  "buffer_donor",
    "replica_count", "num_partitions",           "frontend_attributes",
};

ProgramShape ReadProgramShape(Scanner& in, ShapeReader& shapes) {
  ProgramShape shape;
  in.Expect('{');
  in.List('(', ')', [&] { shape.parameters.push_back(shapes.Read()); });
  in.Expect("->");
  shape.result = shapes.Read();
  in.Expect('}');
  return shape;
}

std::vector<BufferDonor> ReadDonors(Scanner& in) {
  std::vector<BufferDonor> donors;
  in.List('{', '}', [&] {
    BufferDonor& donor = donors.emplace_back();
    in.Expect('(');
    donor.parameter = in.Integer();
    in.Expect(',');
    donor.index = in.Integers();
    in.Expect(')');
  });
  return donors;
}

int64_t ReadCount(Scanner& in, std::string_view key) {
  const size_t start = in.Mark();
  const int64_t count = in.Integer();
  if (count < 1) in.Fail(start, key, " must be at least 1");
  return count;
}

}  // namespace

void ReadHeader(Scanner& in, ShapeReader& shapes, ModuleHeader& header) {
  header.name = in.Name("the module's name");
  in.Accept(':');  // As old versions of XLA wrote.
  absl::flat_hash_set<absl::string_view> seen;
  while (in.Accept(',')) {
    const size_t start = in.Mark();
    const std::string_view key = in.Key();
    if (!seen.insert(ToAbsl(key)).second) {
      in.Fail(start, "the attribute ", Quoted(key), " is given twice");
    } else if (key == "is_scheduled") {
      header.is_scheduled = in.Boolean();
    } else if (key == "entry_computation_layout") {
      header.entry_computation_layout = ReadProgramShape(in, shapes);
    } else if (key == "input_output_alias") {
      header.input_output_alias = ReadAliases(in);
    } else if (key == "buffer_donor") {
      header.buffer_donors = ReadDonors(in);
    } else if (key == "replica_count") {
      header.replica_count = ReadCount(in, key);
    } else if (key == "num_partitions") {
      header.num_partitions = ReadCount(in, key);
    } else if (key == "frontend_attributes") {
      header.frontend_attributes = ReadStringPairs(in);
    } else if (const std::string near = DidYouMean(key, kKeys); !near.empty()) {
      in.Fail(start, "a module has no attribute ", Quoted(key), near);
    } else {
      header.other.emplace_back(key, in.RawValue());
    }
  }
}

void AppendHeader(std::string& out, const Module& module) {
  const ModuleHeader& header = module.header();
  StrAppend(out, "HloModule ", header.name);
  if (header.is_scheduled) out += ", is_scheduled=true";
  if (!header.input_output_alias.empty()) {
    out += ", input_output_alias=";
    AppendAliases(out, header.input_output_alias, /*with_kind=*/true);
  }
  for (size_t i = 0; i < header.buffer_donors.size(); ++i) {
    StrAppend(out, i ? ", (" : ", buffer_donor={ (", header.buffer_donors[i].parameter, ", ");
    AppendIntegers(out, header.buffer_donors[i].index);
    out += i + 1 < header.buffer_donors.size() ? ")" : ") }";
  }
  if (header.entry_computation_layout) {
    out += ", entry_computation_layout={";
    AppendShape(out, Shape::Tuple(header.entry_computation_layout->parameters));
    out += "->";
    AppendShape(out, header.entry_computation_layout->result);
    out += '}';
  }
  for (const auto& [key, value] : header.other) StrAppend(out, ", ", key, "=", value);
  if (header.replica_count != 1) StrAppend(out, ", replica_count=", header.replica_count);
  if (header.num_partitions != 1) StrAppend(out, ", num_partitions=", header.num_partitions);
  if (const StringPairs attributes = FrontendAttributesToWrite(module); !attributes.empty()) {
    out += ", frontend_attributes=";
    AppendStringPairs(out, attributes);
  }
}

}  // namespace hilo
