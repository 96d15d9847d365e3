#include "ir/formats/proto/opaque_codec.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "ir/formats/limits.h"
#include "ir/formats/proto/sharding_codec.h"
#include "ir/formats/text/sharding_text.h"
#include "ir/status.h"

namespace hilo {
namespace {

// {rhs={sparsity=1x4 dimension=2 stride=1}}
void ReadSparsity(Scanner& in, hlo::SparsityConfig& proto) {
  in.Record([&](std::string_view side) {
    auto& operand = side == "lhs" ? *proto.mutable_lhs() : *proto.mutable_rhs();
    in.Record([&](std::string_view key) {
      if (key == "dimension") operand.set_dimension(in.Integer());
      if (key == "stride") operand.set_stride(in.Integer());
      if (key != "sparsity") return key == "dimension" || key == "stride";
      operand.set_num_non_zero(in.Integer());
      in.Expect('x');
      operand.set_block_size(in.Integer());
      return true;
    });
    return side == "lhs" || side == "rhs";
  });
}

std::string SpellSparsity(const hlo::SparsityConfig& proto) {
  std::vector<std::string> sides;
  const auto spell = [&](std::string_view side, const hlo::SparsityConfig::Operand& operand) {
    sides.push_back(StrCat(side, "={sparsity=", operand.num_non_zero(), "x", operand.block_size(),
                           " dimension=", operand.dimension(), " stride=", operand.stride(), "}"));
  };
  if (proto.has_lhs()) spell("lhs", proto.lhs());
  if (proto.has_rhs()) spell("rhs", proto.rhs());
  return sides.empty() ? "" : StrCat("{", StrJoin(sides, " "), "}");
}

// {kind="sharding", entry={replicated}, exit={maximal device=1}}
// What text calls the entry, protos call the exit.
void ReadDomain(Scanner& in, hlo::Instruction& proto) {
  const auto read = [&](hlo::Sharding& to) {
    const Sharding sharding = ReadSharding(in);
    if (const absl::Status status = ToProto(sharding, to); !status.ok())
      in.Fail(0, status.message());
  };
  in.Record([&](std::string_view key) {
    if (key == "entry") read(*proto.mutable_domain_exit_sharding());
    if (key == "exit") read(*proto.mutable_domain_entry_sharding());
    return key == "entry" || key == "exit" || (key == "kind" && in.String() == "sharding");
  });
}

absl::StatusOr<std::string> SpellDomain(const hlo::Instruction& proto, const Payloads& payloads) {
  Sharding entry{.kind = Sharding::Kind::kTuple};  // Printed as `{}`.
  Sharding exit = entry;
  if (proto.has_domain_exit_sharding()) {
    HILO_ASSIGN_OR_RETURN(entry, FromProto(proto.domain_exit_sharding(), payloads));
  }
  if (proto.has_domain_entry_sharding()) {
    HILO_ASSIGN_OR_RETURN(exit, FromProto(proto.domain_entry_sharding(), payloads));
  }
  return StrCat("{kind=\"sharding\", entry=", entry, ", exit=", exit, "}");
}

// {true,false}
std::string SpellReplication(const hlo::Instruction& proto) {
  if (!proto.has_parameter_replication()) return "";
  std::vector<std::string_view> words;
  for (bool leaf : proto.parameter_replication().replicated_at_leaf_buffers()) {
    words.emplace_back(leaf ? "true" : "false");
  }
  return StrCat("{", StrJoin(words), "}");
}

// {visualizing_index=1,stat-1=33}
void ReadStatistics(Scanner& in, hlo::Statistics& proto) {
  in.List('{', '}', [&] {
    std::string key(in.Peek() == '"' ? in.String() : in.Word("the name of a statistic"));
    in.Expect('=');
    if (key == "visualizing_index") return proto.set_stat_index_to_visualize(in.Integer());
    hlo::Statistics::Entry& entry = *proto.add_statistics();
    entry.set_stat_name(std::move(key));
    entry.set_stat_val(in.Float());
  });
}

std::string SpellStatistics(const hlo::Statistics& proto) {
  if (proto.statistics().empty()) return "";
  std::string out = StrCat("{visualizing_index=", proto.stat_index_to_visualize());
  for (const hlo::Statistics::Entry& entry : proto.statistics()) {
    out += ',';
    AppendWordOrString(out, entry.stat_name());
    out += '=';
    AppendFloat(out, entry.stat_val());
  }
  return out + '}';
}

// ({"a" {0}}, ({})): a tree in the form of the instruction's shape. `path` leads to this part.
void ReadOriginTree(Scanner& in, Int64s& path, hlo::OriginalValue& proto) {
  if (path.size() > kDeepestNesting) return in.Fail(0, "it is nested too deeply");
  if (in.Peek() == '(') {
    path.push_back(0);
    in.List('(', ')', [&] {
      ReadOriginTree(in, path, proto);
      ++path.back();
    });
    return path.pop_back();
  }
  hlo::OriginalValue::Element& element = *proto.add_elements();
  ToProto(path, *element.mutable_shape_index());
  if (!in.Accept("{}")) ReadOriginalArray(in, *element.mutable_original_array());
}

void ReadOrigin(Scanner& in, hlo::OriginalValue& proto) {
  in.Expect('{');
  proto.set_is_synthetic_call(in.Accept("[synthetic_call]"));
  if (Int64s path; !proto.is_synthetic_call()) ReadOriginTree(in, path, proto);
  in.Expect('}');
}

void AppendOriginTree(std::string& out, const Shape& shape, Int64s& path,
                      const std::map<Int64s, const hlo::OriginalArray*>& arrays) {
  if (!shape.is_tuple()) {
    const auto found = arrays.find(path);
    return found == arrays.end() ? StrAppend(out, "{}") : AppendOriginalArray(out, *found->second);
  }
  out += '(';
  for (int64_t i = 0; i < shape.elements().size(); ++i) {
    if (i > 0) out += ", ";
    path.push_back(i);
    AppendOriginTree(out, shape.element(i), path, arrays);
    path.pop_back();
  }
  out += ')';
}

std::string SpellOrigin(const hlo::OriginalValue& proto, const Shape& shape) {
  if (proto.is_synthetic_call()) return "{[synthetic_call]}";
  std::map<Int64s, const hlo::OriginalArray*> arrays;
  for (const hlo::OriginalValue::Element& element : proto.elements()) {
    if (element.has_original_array())
      arrays[FromProto(element.shape_index())] = &element.original_array();
  }
  std::string out = "{";
  Int64s path;
  AppendOriginTree(out, shape, path, arrays);
  return out + '}';
}

}  // namespace

absl::StatusOr<std::string> OpaqueFromProto(AttributeId id, const hlo::Instruction& proto,
                                            const Shape& shape, const Payloads& payloads) {
  switch (id) {
    case AttributeId::kSparsityConfig: return SpellSparsity(proto.sparsity_config());
    case AttributeId::kDomain: return SpellDomain(proto, payloads);
    case AttributeId::kParameterReplication: return SpellReplication(proto);
    case AttributeId::kStatistics: return SpellStatistics(proto.statistics_viz());
    case AttributeId::kOriginalValue:
      return proto.has_original_value() ? SpellOrigin(proto.original_value(), shape) : "";
    default: HILO_UNREACHABLE(id, " is not opaque");
  }
}

absl::Status OpaqueToProto(AttributeId id, std::string_view text, hlo::Instruction& proto) {
  Scanner in(text);
  switch (id) {
    case AttributeId::kSparsityConfig: ReadSparsity(in, *proto.mutable_sparsity_config()); break;
    case AttributeId::kDomain: ReadDomain(in, proto); break;
    case AttributeId::kStatistics: ReadStatistics(in, *proto.mutable_statistics_viz()); break;
    case AttributeId::kOriginalValue: ReadOrigin(in, *proto.mutable_original_value()); break;
    case AttributeId::kParameterReplication: {
      hlo::Instruction::Replication& leaves = *proto.mutable_parameter_replication();
      in.List('{', '}', [&] { leaves.add_replicated_at_leaf_buffers(in.Boolean()); });
      break;
    }
    default: HILO_UNREACHABLE(id, " is not opaque");
  }
  return in.status();
}

void ReadOriginalArray(Scanner& in, hlo::OriginalArray& proto) {
  in.Expect('{');
  proto.set_instruction_name(in.String());
  if (in.Peek() == '{') ToProto(in.Integers(), *proto.mutable_shape_index());
  in.Expect('}');
}

void AppendOriginalArray(std::string& out, const hlo::OriginalArray& proto) {
  out += '{';
  AppendString(out, proto.instruction_name());
  if (!proto.shape_index().empty()) StrAppend(out, " {", StrJoin(proto.shape_index()), "}");
  out += '}';
}

}  // namespace hilo
