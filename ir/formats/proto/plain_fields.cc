#include "ir/formats/proto/plain_fields.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "ir/formats/near_name.h"
#include "ir/formats/text/vocabulary.h"
#include "ir/schema.h"
#include "ir/status.h"

namespace hilo {
namespace {

using enum AttributeId;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

struct Row {
  AttributeId id;
  const char* path = nullptr;  // The attribute's name, if null.
  int64_t absent = 0;          // What to write when there is no attribute.
  bool always = false;         // XLA prints it whatever its value.
};

constexpr Row kRows[] = {
    {kParameterNumber},
    {kDimensions, nullptr, 0, true},
    {kIndex, "tuple_index"},
    {kIotaDimension, "dimensions"},
    {kInferredDimension, "dimensions", -1},
    {kDynamicSliceSizes},
    {kDirection, "comparison_direction"},
    {kComparisonType, "comparison_type"},
    {kExponentBits},
    {kMantissaBits},
    {kFeatureGroupCount, nullptr, 1},
    {kBatchGroupCount, nullptr, 1},
    {kConvolutionKind, "conv_kind"},
    {kLhsBatchDims, "dot_dimension_numbers.lhs_batch_dimensions"},
    {kLhsContractingDims, "dot_dimension_numbers.lhs_contracting_dimensions", 0, true},
    {kRhsBatchDims, "dot_dimension_numbers.rhs_batch_dimensions"},
    {kRhsContractingDims, "dot_dimension_numbers.rhs_contracting_dimensions", 0, true},
    {kLhsRaggedDims, "ragged_dot_dimension_numbers.lhs_ragged_dimensions"},
    {kRhsGroupDims, "ragged_dot_dimension_numbers.rhs_group_dimensions"},
    {kAlgorithm, "precision_config.algorithm"},
    {kOffsetDims, "gather_dimension_numbers.offset_dims"},
    {kCollapsedSliceDims, "gather_dimension_numbers.collapsed_slice_dims"},
    {kStartIndexMap, "gather_dimension_numbers.start_index_map"},
    {kOperandBatchingDims, "gather_dimension_numbers.operand_batching_dims"},
    {kStartIndicesBatchingDims, "gather_dimension_numbers.start_indices_batching_dims"},
    {kIndexVectorDim, "gather_dimension_numbers.index_vector_dim"},
    {kUpdateWindowDims, "scatter_dimension_numbers.update_window_dims"},
    {kInsertedWindowDims, "scatter_dimension_numbers.inserted_window_dims"},
    {kScatterDimsToOperandDims, "scatter_dimension_numbers.scatter_dims_to_operand_dims"},
    {kInputBatchingDims, "scatter_dimension_numbers.input_batching_dims"},
    {kScatterIndicesBatchingDims, "scatter_dimension_numbers.scatter_indices_batching_dims"},
    {kSliceSizes, "gather_slice_sizes"},
    {kIndicesAreSorted},
    {kUniqueIndices},
    {kIsStable},
    {kK},
    {kLargest, nullptr, 1, true},
    {kNumCarries},
    {kIsReverse},
    {kLeftSide, "triangular_solve_options.left_side"},
    {kLower, "triangular_solve_options.lower"},
    {kUnitDiagonal, "triangular_solve_options.unit_diagonal"},
    {kTransposeA, "triangular_solve_options.transpose_a", 1, true},
    {kFftType},
    {kFftLength},
    {kFeatureIndex},
    {kDistribution},
    {kRngAlgorithm, "rng_algorithm"},
    {kDelta},
    {kFusionKind, "fusion_kind"},
    {kIsComposite},
    {kAsyncExecutionThread},
    {kCustomCallTarget},
    {kCustomCallHasSideEffect},
    {kPaddingType},
    {kSchedule, "custom_call_schedule"},
    {kApiVersion, "custom_call_api_version", 1},
    {kChannelId},
    {kConstrainLayout},
    {kUseGlobalDeviceIds},
    {kIsHostTransfer},
    {kInfeedConfig},
    {kOutfeedConfig},
    {kBackendConfig},
};

constexpr auto kRowById = [] {
  std::array<const Row*, kAttributeCount> rows{};
  for (const Row& row : kRows) rows[static_cast<int>(row.id)] = &row;
  return rows;
}();

// Some opcodes keep an attribute in a place of their own.
std::string PathOf(const Row& row, Opcode opcode) {
  const std::string path(row.path ? row.path : Name(row.id));
  if (opcode == Opcode::kRaggedDot && path.starts_with("dot_")) {
    return "ragged_dot_dimension_numbers." + path;
  }
  if (opcode == Opcode::kCholesky && row.id == kLower) return "cholesky_options.lower";
  if (opcode == Opcode::kScatter && row.id == kIndexVectorDim) {
    return "scatter_dimension_numbers.index_vector_dim";
  }
  return path;
}

// Moves `message` down the path with `enter`, and gives the last field.
template <typename Pointer, typename Enter>
const FieldDescriptor* Follow(const std::string& path, Pointer& message, Enter enter) {
  const FieldDescriptor* field = nullptr;
  for (absl::string_view name : absl::StrSplit(path, '.')) {
    if (field) message = enter(field);
    field = message->GetDescriptor()->FindFieldByName(std::string(name));
    HILO_CHECK(field, path);
  }
  return field;
}

template <typename T>
void Set(Attributes& attributes, AttributeId id, T value) {
  attributes.Set(Attribute(AttributeKey<T>{id}, std::move(value)));
}

// A keyword is an enum in some fields and a string in others.
absl::Status ReadKeyword(const Row& row, bool required, const Message& message,
                         const FieldDescriptor* field, Attributes& attributes) {
  const Words words = KeywordsOf(row.id);
  int64_t number = 0;
  if (field->enum_type()) {
    number = message.GetReflection()->GetEnumValue(message, field);
    if (!required && (number == 0 || (number == row.absent && !row.always)))
      return absl::OkStatus();
    if (number < 0 || number >= words.size() || words[number].empty()) {
      return InvalidArgument("unknown value ", number);
    }
  } else {
    const std::string word = message.GetReflection()->GetString(message, field);
    if (!required && word.empty()) return absl::OkStatus();
    number = std::ranges::find(words, word) - words.begin();
    if (number == words.size()) return InvalidArgument("unknown value ", Quoted(word));
  }
  if (CodecOf(row.id) == AttributeCodec::kEnum) {
    attributes.Set(EnumAttribute(row.id, number));
  } else {
    Set(attributes, row.id, std::string(words[number]));
  }
  return absl::OkStatus();
}

absl::Status WriteKeyword(const Row& row, std::string_view word, Message& message,
                          const FieldDescriptor* field) {
  if (!field->enum_type()) {
    message.GetReflection()->SetString(&message, field, std::string(word));
    return absl::OkStatus();
  }
  const Words words = KeywordsOf(row.id);
  const int64_t number = word.empty() ? row.absent : std::ranges::find(words, word) - words.begin();
  if (number == words.size()) return InvalidArgument("unknown value ", Quoted(word));
  message.GetReflection()->SetEnumValue(&message, field, static_cast<int>(number));
  return absl::OkStatus();
}

}  // namespace

bool IsPlainField(AttributeId id) { return kRowById[static_cast<int>(id)] != nullptr; }

absl::Status ReadPlainField(AttributeId id, Opcode opcode, const hlo::Instruction& proto,
                            Attributes& attributes) {
  const Row& row = *kRowById[static_cast<int>(id)];
  const Message* message = &proto;
  const FieldDescriptor* field = Follow(PathOf(row, opcode), message, [&](const auto* inner) {
    return &message->GetReflection()->GetMessage(*message, inner);
  });
  const google::protobuf::Reflection& fields = *message->GetReflection();
  const bool required = std::ranges::count(RequiredAttributes(opcode), id) > 0;
  const auto set_unless = [&](bool is_default, auto value) {
    if (required || row.always || !is_default) Set(attributes, id, std::move(value));
    return absl::OkStatus();
  };
  Int64s list(field->is_repeated() ? fields.FieldSize(*message, field) : 0);
  for (int i = 0; i < list.size(); ++i) list[i] = fields.GetRepeatedInt64(*message, field, i);
  switch (CodecOf(id)) {
    case AttributeCodec::kKeyword:
    case AttributeCodec::kEnum: return ReadKeyword(row, required, *message, field, attributes);
    case AttributeCodec::kBoolean: {
      const bool value = fields.GetBool(*message, field);
      return set_unless(!value, value);
    }
    case AttributeCodec::kInteger: {
      if (field->is_repeated()) {
        const int64_t value = list.empty() ? row.absent : list[0];
        return set_unless(value == row.absent, value);
      }
      const int64_t value = fields.GetInt64(*message, field);
      return set_unless(value == 0 || value == row.absent, value);
    }
    case AttributeCodec::kIntegers:
      // An all-to-all of a tuple is the one with no dimension to split.
      if (list.empty() && IsCollective(opcode) && !required) return absl::OkStatus();
      return set_unless(list.empty(), list);
    default: {
      const std::string value = fields.GetString(*message, field);
      return set_unless(value.empty() || (id == kAsyncExecutionThread && value == "main"), value);
    }
  }
}

absl::Status WritePlainField(AttributeId id, Opcode opcode, const Attributes& attributes,
                             hlo::Instruction& proto) {
  const Row& row = *kRowById[static_cast<int>(id)];
  Message* message = &proto;
  const FieldDescriptor* field = Follow(PathOf(row, opcode), message, [&](const auto* inner) {
    return message->GetReflection()->MutableMessage(message, inner);
  });
  const google::protobuf::Reflection& fields = *message->GetReflection();
  const Attribute* attribute = attributes.Find(id);
  switch (CodecOf(id)) {
    case AttributeCodec::kEnum:
      return WriteKeyword(row, KeywordsOf(id)[attribute ? EnumNumber(*attribute) : 0], *message,
                          field);
    case AttributeCodec::kKeyword:
      return WriteKeyword(row, attributes.Get(AttributeKey<std::string>{id}), *message, field);
    case AttributeCodec::kBoolean:
      fields.SetBool(message, field, attribute ? attribute->value<bool>() : row.absent != 0);
      break;
    case AttributeCodec::kInteger:
      if (!field->is_repeated()) {
        fields.SetInt64(message, field, attribute ? attribute->value<int64_t>() : row.absent);
      } else if (attribute) {
        fields.AddInt64(message, field, attribute->value<int64_t>());
      }
      break;
    case AttributeCodec::kIntegers:
      for (int64_t value : attributes.Get(AttributeKey<Int64s>{id})) {
        fields.AddInt64(message, field, value);
      }
      break;
    default: fields.SetString(message, field, attributes.Get(AttributeKey<std::string>{id}));
  }
  return absl::OkStatus();
}

}  // namespace hilo
