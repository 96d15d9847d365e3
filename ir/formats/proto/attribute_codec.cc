#include "ir/formats/proto/attribute_codec.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "ir/formats/proto/opaque_codec.h"
#include "ir/formats/proto/plain_fields.h"
#include "ir/formats/proto/sharding_codec.h"
#include "ir/formats/text/literal_text.h"
#include "ir/formats/text/window_text.h"
#include "ir/schema.h"
#include "ir/status.h"

namespace hilo {
namespace {

absl::InlinedVector<AttributeId, 32> AttributesOf(Opcode opcode) {
  absl::InlinedVector<AttributeId, 32> ids;
  for (AttributeId id : RequiredAttributes(opcode)) ids.push_back(id);
  for (AttributeId id : OptionalAttributes(opcode)) ids.push_back(id);
  for (int i = kAttributeCount - 1; IsCommonAttribute(static_cast<AttributeId>(i)); --i) {
    ids.push_back(static_cast<AttributeId>(i));
  }
  return ids;
}

// The double that prints as the float does: 0.001, not 0.0010000000474974513.
double Widen(float value) {
  char text[32];
  double wide = value;
  std::from_chars(text, std::to_chars(text, std::end(text), value).ptr, wide);
  return wide;
}

Window WindowFromProto(const hlo::Window& proto) {
  Window window;
  for (const hlo::Window::Dimension& d : proto.dimensions()) {
    window.push_back({d.size(), d.stride(), d.padding_low(), d.padding_high(), d.base_dilation(),
                      d.window_dilation(), d.window_reversal()});
  }
  return window;
}

void WindowToProto(const Window& window, hlo::Window& proto) {
  for (const WindowDimension& dimension : window) {
    hlo::Window::Dimension& to = *proto.add_dimensions();
    to.set_size(dimension.size);
    to.set_stride(dimension.stride);
    to.set_padding_low(dimension.padding_low);
    to.set_padding_high(dimension.padding_high);
    to.set_base_dilation(dimension.base_dilation);
    to.set_window_dilation(dimension.window_dilation);
    to.set_window_reversal(dimension.reversal);
  }
}

absl::StatusOr<ConvolutionDimensions> DimLabelsFromProto(const hlo::ConvolutionDimensions& proto) {
  ConvolutionDimensions dimensions{proto.input_batch_dimension(),
                                   proto.input_feature_dimension(),
                                   FromProto(proto.input_spatial_dimensions()),
                                   proto.kernel_input_feature_dimension(),
                                   proto.kernel_output_feature_dimension(),
                                   FromProto(proto.kernel_spatial_dimensions()),
                                   proto.output_batch_dimension(),
                                   proto.output_feature_dimension(),
                                   FromProto(proto.output_spatial_dimensions())};
  // The numbers are sound exactly when labels can spell them.
  std::string labels;
  AppendDimLabels(labels, dimensions);
  Scanner in(labels);
  if (ReadDimLabels(in) == dimensions && in.ok()) return dimensions;
  return InvalidArgument("the dimension numbers repeat or are out of range");
}

void DimLabelsToProto(const ConvolutionDimensions& d, hlo::ConvolutionDimensions& proto) {
  proto.set_input_batch_dimension(d.input_batch);
  proto.set_input_feature_dimension(d.input_feature);
  ToProto(d.input_spatial, *proto.mutable_input_spatial_dimensions());
  proto.set_kernel_input_feature_dimension(d.kernel_input_feature);
  proto.set_kernel_output_feature_dimension(d.kernel_output_feature);
  ToProto(d.kernel_spatial, *proto.mutable_kernel_spatial_dimensions());
  proto.set_output_batch_dimension(d.output_batch);
  proto.set_output_feature_dimension(d.output_feature);
  ToProto(d.output_spatial, *proto.mutable_output_spatial_dimensions());
}

absl::StatusOr<Precisions> PrecisionsFromProto(const hlo::PrecisionConfig& proto) {
  Precisions precisions;
  for (int number : proto.operand_precision()) {
    if (!hlo::PrecisionConfig::Precision_IsValid(number)) {
      return InvalidArgument("unknown value ", number);
    }
    precisions.push_back(static_cast<Precision>(number));
  }
  return precisions;
}

absl::Status PrecisionsToProto(const Precisions& precisions, hlo::PrecisionConfig& proto) {
  for (Precision precision : precisions) {
    if (precision == Precision::kPackedNibble) return InvalidArgument("protos lack packed_nibble");
    proto.add_operand_precision(static_cast<hlo::PrecisionConfig::Precision>(precision));
  }
  return absl::OkStatus();
}

absl::StatusOr<ResultAccuracy> AccuracyFromProto(const hlo::ResultAccuracy& proto) {
  if (proto.has_tolerance()) {
    const hlo::ResultAccuracy::Tolerance& from = proto.tolerance();
    return ResultAccuracy{.tolerance = {{from.atol(), from.rtol(), from.ulps()}}};
  }
  if (proto.mode() == hlo::ResultAccuracy::HIGHEST) return ResultAccuracy{.is_highest = true};
  return InvalidArgument("unknown value ", static_cast<int>(proto.mode()));
}

void AccuracyToProto(const ResultAccuracy& accuracy, hlo::ResultAccuracy& proto) {
  if (!accuracy.tolerance) {
    return proto.set_mode(accuracy.is_highest ? hlo::ResultAccuracy::HIGHEST
                                              : hlo::ResultAccuracy::DEFAULT);
  }
  proto.mutable_tolerance()->set_atol(accuracy.tolerance->atol);
  proto.mutable_tolerance()->set_rtol(accuracy.tolerance->rtol);
  proto.mutable_tolerance()->set_ulps(accuracy.tolerance->ulps);
}

// The proto runs the lists together. Each is as long as the rank of the array that it slices, and
// the third operand has as many start indices for that array as its lists have numbers.
absl::StatusOr<Int64Lists> PermuteSlicesFromProto(const AttributeSource& source) {
  const Int64s all = FromProto(source.proto.dynamic_slice_sizes());
  const absl::Status mismatch = InvalidArgument("they do not match the start indices");
  if (source.operands.size() != 4) return mismatch;
  const Shape& inputs = source.operands[0]->shape();
  const Shape& starts = source.operands[2]->shape();
  const Shapes arrays = inputs.is_tuple() ? inputs.elements() : Shapes{inputs};
  const Shapes indices = inputs.is_tuple() ? starts.elements() : Shapes{starts};
  Int64Lists lists;
  auto next = all.begin();
  for (size_t i = 0; i < std::min(arrays.size(), indices.size()); ++i) {
    const int64_t rank = arrays[i].rank();
    for (int64_t left = indices[i].leaf_count(); left > 0; left -= rank, next += rank) {
      if (rank == 0 || all.end() - next < rank) return mismatch;
      lists.emplace_back(next, next + rank);
    }
  }
  if (next != all.end()) return mismatch;
  return lists;
}

absl::Status ReadLiteralField(const AttributeSource& source, Attributes& attributes) {
  if (!source.proto.has_literal() && source.opcode != Opcode::kConstant) return absl::OkStatus();
  HILO_ASSIGN_OR_RETURN(Literal literal, source.proto.has_literal()
                                             ? FromProto(source.proto.literal())
                                             : ElidedValue(source.shape));
  attributes.Set({attr::kLiteral, std::move(literal)});
  return absl::OkStatus();
}

// Those that are lists of messages.
void ReadListField(AttributeId id, const hlo::Instruction& proto, Attributes& attributes) {
  if (id == AttributeId::kSlice) {
    SliceRanges ranges;
    for (const auto& range : proto.slice_dimensions()) {
      ranges.push_back({range.start(), range.limit(), range.stride()});
    }
    attributes.Set({attr::kSlice, std::move(ranges)});
  } else if (id == AttributeId::kPadding) {
    Padding padding;
    for (const auto& d : proto.padding_config().dimensions()) {
      padding.push_back({d.edge_padding_low(), d.edge_padding_high(), d.interior_padding()});
    }
    attributes.Set({attr::kPadding, std::move(padding)});
  } else if (id == AttributeId::kSourceTargetPairs) {
    Int64Lists pairs;
    for (const auto& pair : proto.source_target_pairs())
      pairs.push_back({pair.source(), pair.target()});
    attributes.Set({attr::kSourceTargetPairs, std::move(pairs)});
  } else if (id == AttributeId::kOutputToOperandAliasing) {
    Aliases aliases;
    for (const auto& alias : proto.output_operand_aliasing()) {
      aliases.push_back({FromProto(alias.output_shape_index()), alias.operand_index(),
                         FromProto(alias.operand_shape_index())});
    }
    if (!aliases.empty()) attributes.Set({attr::kOutputToOperandAliasing, std::move(aliases)});
  } else {
    HILO_UNREACHABLE(id, " has no proto codec");
  }
}

void WriteListField(AttributeId id, const Instruction& instruction, hlo::Instruction& proto) {
  if (id == AttributeId::kSlice) {
    for (const SliceRange& range : instruction.Get(attr::kSlice)) {
      auto& to = *proto.add_slice_dimensions();
      to.set_start(range.start);
      to.set_limit(range.limit);
      to.set_stride(range.stride);
    }
  } else if (id == AttributeId::kPadding) {
    hlo::Padding& padding = *proto.mutable_padding_config();
    for (const PaddingDimension& dimension : instruction.Get(attr::kPadding)) {
      auto& to = *padding.add_dimensions();
      to.set_edge_padding_low(dimension.low);
      to.set_edge_padding_high(dimension.high);
      to.set_interior_padding(dimension.interior);
    }
  } else if (id == AttributeId::kSourceTargetPairs) {
    for (const Int64s& pair : instruction.Get(attr::kSourceTargetPairs)) {
      auto& to = *proto.add_source_target_pairs();
      to.set_source(pair.at(0));
      to.set_target(pair.at(1));
    }
  } else if (id == AttributeId::kPermuteSliceSizes) {
    for (const Int64s& sizes : instruction.Get(attr::kPermuteSliceSizes)) {
      ToProto(sizes, *proto.mutable_dynamic_slice_sizes());
    }
  } else if (id == AttributeId::kOutputToOperandAliasing) {
    for (const Alias& alias : instruction.Get(attr::kOutputToOperandAliasing)) {
      auto& to = *proto.add_output_operand_aliasing();
      ToProto(alias.output_index, *to.mutable_output_shape_index());
      to.set_operand_index(alias.operand);
      ToProto(alias.operand_index, *to.mutable_operand_shape_index());
    }
  } else {
    HILO_UNREACHABLE(id, " has no proto codec");
  }
}

absl::Status ReadField(AttributeId id, const AttributeSource& source, Attributes& attributes) {
  const hlo::Instruction& proto = source.proto;
  const auto set_if = [&]<typename T>(bool present, AttributeKey<T> key, const auto& read) {
    if (!present) return absl::OkStatus();
    absl::StatusOr<T> value = read();
    if (!value.ok()) return value.status();
    attributes.Set({key, *std::move(value)});
    return absl::OkStatus();
  };
  switch (id) {
    case AttributeId::kLiteral: return ReadLiteralField(source, attributes);
    case AttributeId::kEpsilon:
      return set_if(true, attr::kEpsilon, [&] { return Widen(proto.epsilon()); });
    case AttributeId::kIsAssociative:
      return set_if(proto.is_associative() != 0, attr::kIsAssociative,
                    [&] { return proto.is_associative() == hlo::Instruction::TRI_STATE_TRUE; });
    case AttributeId::kCrossProgramPrefetchIndex:
      return set_if(proto.has_cross_program_prefetch_index() || proto.is_cross_program_prefetch(),
                    attr::kCrossProgramPrefetchIndex,
                    [&] { return proto.cross_program_prefetch_index(); });
    case AttributeId::kWindow:
      return set_if(proto.window().dimensions_size() > 0, attr::kWindow,
                    [&] { return WindowFromProto(proto.window()); });
    case AttributeId::kDimLabels:
      return set_if(proto.has_convolution_dimension_numbers(), attr::kDimLabels,
                    [&] { return DimLabelsFromProto(proto.convolution_dimension_numbers()); });
    case AttributeId::kOperandLayoutConstraints:
      return set_if(proto.constrain_layout(), attr::kOperandLayoutConstraints,
                    [&] { return FromProto(proto.operand_shapes_with_layout()); });
    case AttributeId::kOutfeedShape:
      return set_if(proto.has_outfeed_shape(), attr::kOutfeedShape,
                    [&] { return FromProto(proto.outfeed_shape()); });
    case AttributeId::kPermuteSliceSizes:
      return set_if(proto.dynamic_slice_sizes_size() > 0, attr::kPermuteSliceSizes,
                    [&] { return PermuteSlicesFromProto(source); });
    case AttributeId::kFrontendAttributes:
      return set_if(proto.frontend_attributes().map_size() > 0, attr::kFrontendAttributes,
                    [&] { return FromProto(proto.frontend_attributes()); });
    case AttributeId::kOperandPrecision: {
      const hlo::PrecisionConfig& config = proto.precision_config();
      return set_if(std::ranges::any_of(config.operand_precision(), std::identity()),
                    attr::kOperandPrecision, [&] { return PrecisionsFromProto(config); });
    }
    case AttributeId::kResultAccuracy: {
      const hlo::ResultAccuracy& accuracy = proto.result_accuracy();
      return set_if(accuracy.has_tolerance() || accuracy.mode() != hlo::ResultAccuracy::DEFAULT,
                    attr::kResultAccuracy, [&] { return AccuracyFromProto(accuracy); });
    }
    case AttributeId::kSharding:
      return set_if(proto.has_sharding(), attr::kSharding,
                    [&] { return FromProto(proto.sharding(), source.payloads); });
    case AttributeId::kReplicaGroups: {
      HILO_ASSIGN_OR_RETURN(Attribute groups, ReplicaGroupsFromProto(proto, source.replica_groups));
      attributes.Set(std::move(groups));
      return absl::OkStatus();
    }
    default: ReadListField(id, proto, attributes); return absl::OkStatus();
  }
}

absl::Status WriteField(AttributeId id, const Instruction& instruction, hlo::Instruction& proto) {
  const auto get = [&](auto key) -> const auto& { return instruction.Get(key); };
  if (id == AttributeId::kOutfeedShape) {
    return ToProto(instruction.GetOr(attr::kOutfeedShape, instruction.operand(0)->shape()),
                   *proto.mutable_outfeed_shape());
  }
  if (id == AttributeId::kWindow && !instruction.is(Opcode::kCustomCall)) proto.mutable_window();
  if (!instruction.attributes().Find(id)) return absl::OkStatus();
  switch (id) {
    case AttributeId::kEpsilon: proto.set_epsilon(static_cast<float>(get(attr::kEpsilon))); break;
    case AttributeId::kWindow: WindowToProto(get(attr::kWindow), *proto.mutable_window()); break;
    case AttributeId::kReplicaGroups: ToProto(get(attr::kReplicaGroups), proto); break;
    case AttributeId::kSharding: return ToProto(get(attr::kSharding), *proto.mutable_sharding());
    case AttributeId::kOperandPrecision:
      return PrecisionsToProto(get(attr::kOperandPrecision), *proto.mutable_precision_config());
    case AttributeId::kResultAccuracy:
      AccuracyToProto(get(attr::kResultAccuracy), *proto.mutable_result_accuracy());
      break;
    case AttributeId::kIsAssociative:
      proto.set_is_associative(get(attr::kIsAssociative) ? hlo::Instruction::TRI_STATE_TRUE
                                                         : hlo::Instruction::TRI_STATE_FALSE);
      break;
    case AttributeId::kCrossProgramPrefetchIndex:
      proto.set_cross_program_prefetch_index(get(attr::kCrossProgramPrefetchIndex));
      break;
    case AttributeId::kDimLabels:
      DimLabelsToProto(get(attr::kDimLabels), *proto.mutable_convolution_dimension_numbers());
      break;
    case AttributeId::kFrontendAttributes:
      ToProto(get(attr::kFrontendAttributes), *proto.mutable_frontend_attributes());
      break;
    case AttributeId::kOperandLayoutConstraints:
      proto.set_constrain_layout(true);
      for (const Shape& shape : get(attr::kOperandLayoutConstraints)) {
        HILO_RETURN_IF_ERROR(ToProto(shape, *proto.add_operand_shapes_with_layout()));
      }
      break;
    case AttributeId::kLiteral: {
      // A constant with no literal is an elided one.
      const auto has_values = [](const Literal& leaf) { return !leaf.bytes().empty(); };
      const Literal& literal = instruction.literal();
      if (instruction.is(Opcode::kConstant) && literal.is_elided() &&
          std::ranges::none_of(literal.Leaves(), has_values)) {
        break;
      }
      return ToProto(literal, *proto.mutable_literal());
    }
    default: WriteListField(id, instruction, proto);
  }
  return absl::OkStatus();
}

absl::Status ReadAttribute(AttributeId id, const AttributeSource& source, Attributes& attributes) {
  if (IsPlainField(id)) return ReadPlainField(id, source.opcode, source.proto, attributes);
  if (CodecOf(id) != AttributeCodec::kOpaque) return ReadField(id, source, attributes);
  HILO_ASSIGN_OR_RETURN(std::string text,
                        OpaqueFromProto(id, source.proto, source.shape, source.payloads));
  if (!text.empty()) attributes.Set({AttributeKey<std::string>{id}, std::move(text)});
  return absl::OkStatus();
}

absl::Status WriteAttribute(AttributeId id, const Instruction& instruction,
                            hlo::Instruction& proto) {
  const Attributes& attributes = instruction.attributes();
  if (IsPlainField(id)) return WritePlainField(id, instruction.opcode(), attributes, proto);
  if (CodecOf(id) != AttributeCodec::kOpaque) return WriteField(id, instruction, proto);
  const Attribute* attribute = attributes.Find(id);
  return attribute ? OpaqueToProto(id, attribute->value<std::string>(), proto) : absl::OkStatus();
}

// Text leaves out the type of a comparison when it is the usual one for the operands.
bool HasUsualComparisonType(const AttributeSource& source) {
  if (source.operands.empty()) return false;
  const ElementType type = source.operands[0]->shape().type();
  return source.proto.comparison_type() == (IsFloat(type) || IsComplex(type) ? "FLOAT"
                                            : IsSigned(type)                 ? "SIGNED"
                                                                             : "UNSIGNED");
}

}  // namespace

absl::StatusOr<Attributes> AttributesFromProto(const AttributeSource& source) {
  Attributes attributes;
  for (AttributeId id : AttributesOf(source.opcode)) {
    if (const absl::Status status = ReadAttribute(id, source, attributes); !status.ok()) {
      return WithContext(status, StrCat("in its ", id));
    }
  }
  const hlo::Instruction& proto = source.proto;
  if (HasUsualComparisonType(source)) attributes.Erase(AttributeId::kComparisonType);
  if (source.opcode == Opcode::kAllReduce && proto.all_reduce_id() > 0) {
    attributes.Set({attr::kChannelId, proto.all_reduce_id()});
  }
  if (proto.has_backend_config_payload()) {
    HILO_ASSIGN_OR_RETURN(std::string config,
                          FromProto(proto.backend_config_payload(), source.payloads));
    if (!config.empty()) attributes.Set({attr::kBackendConfig, std::move(config)});
  }
  return attributes;
}

absl::Status AttributesToProto(const Instruction& instruction, hlo::Instruction& proto) {
  for (AttributeId id : AttributesOf(instruction.opcode())) {
    if (const absl::Status status = WriteAttribute(id, instruction, proto); !status.ok()) {
      return WithContext(status, StrCat("in its ", id));
    }
  }
  return absl::OkStatus();
}

// XLA writes a map in no fixed order, and prints it sorted.
StringPairs FromProto(const hlo::StringPairs& proto) {
  StringPairs pairs;
  for (const auto& entry : proto.map()) pairs.emplace_back(entry.key(), entry.value());
  std::ranges::sort(pairs);
  return pairs;
}

void ToProto(const StringPairs& pairs, hlo::StringPairs& proto) {
  for (const auto& [key, value] : pairs) {
    hlo::StringPairs::Entry& entry = *proto.add_map();
    entry.set_key(key);
    entry.set_value(value);
  }
}

}  // namespace hilo
