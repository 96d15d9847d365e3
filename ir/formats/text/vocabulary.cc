#include "ir/formats/text/vocabulary.h"

#include "ir/status.h"

namespace hilo {
namespace {

constexpr std::string_view kDirections[] = {"EQ", "NE", "LT", "LE", "GT", "GE"};
constexpr std::string_view kComparisonTypes[] = {"FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"};
constexpr std::string_view kFusionKinds[] = {"kLoop", "kInput", "kOutput", "kCustom"};
constexpr std::string_view kFftTypes[] = {"FFT", "IFFT", "RFFT", "IRFFT"};
constexpr std::string_view kTransposes[] = {"", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"};
constexpr std::string_view kDistributions[] = {"", "rng_uniform", "rng_normal"};
constexpr std::string_view kRandomAlgorithms[] = {"rng_default", "rng_three_fry", "rng_philox"};
constexpr std::string_view kPaddingTypes[] = {"PADDING_INVALID", "PADDING_VALID", "PADDING_SAME"};
constexpr std::string_view kSchedules[] = {"SCHEDULE_NONE", "SCHEDULE_LATEST", "SCHEDULE_EARLIEST"};
constexpr std::string_view kConvolutionKinds[] = {"", "fprop", "dgrad", "wgrad"};
constexpr std::string_view kApiVersions[] = {
    "API_VERSION_UNSPECIFIED", "API_VERSION_ORIGINAL", "API_VERSION_STATUS_RETURNING",
    "API_VERSION_STATUS_RETURNING_UNIFIED", "API_VERSION_TYPED_FFI"};
constexpr std::string_view kPrecisions[] = {"default", "high", "highest", "packed_nibble"};
constexpr std::string_view kAccuracyModes[] = {"default", "highest"};
constexpr std::string_view kDotAlgorithms[] = {
    "unset",
    "dot_any_f8_any_f8_f32",
    "dot_any_f8_any_f8_f32_fast_accum",
    "dot_f16_f16_f16",
    "dot_f16_f16_f32",
    "dot_bf16_bf16_bf16",
    "dot_bf16_bf16_f32",
    "dot_bf16_bf16_f32_x3",
    "dot_bf16_bf16_f32_x6",
    "dot_tf32_tf32_f32",
    "dot_tf32_tf32_f32_x3",
    "dot_f32_f32_f32",
    "dot_f64_f64_f64",
    "dot_bf16_bf16_f32_x9",
};

constexpr std::string_view kToApply[] = {"to_apply"};
constexpr std::string_view kCalls[] = {"calls"};
constexpr std::string_view kLoop[] = {"condition", "body"};
constexpr std::string_view kBranches[] = {"true_computation", "false_computation"};
constexpr std::string_view kSelectAndScatter[] = {"select", "scatter"};

}  // namespace

Words KeywordsOf(AttributeId id) {
  switch (id) {
    case AttributeId::kDirection: return kDirections;
    case AttributeId::kComparisonType: return kComparisonTypes;
    case AttributeId::kFusionKind: return kFusionKinds;
    case AttributeId::kFftType: return kFftTypes;
    case AttributeId::kTransposeA: return kTransposes;
    case AttributeId::kDistribution: return kDistributions;
    case AttributeId::kPaddingType: return kPaddingTypes;
    case AttributeId::kSchedule: return kSchedules;
    case AttributeId::kConvolutionKind: return kConvolutionKinds;
    case AttributeId::kApiVersion: return kApiVersions;
    case AttributeId::kAlgorithm: return kDotAlgorithms;
    case AttributeId::kRngAlgorithm: return kRandomAlgorithms;
    case AttributeId::kOperandPrecision: return kPrecisions;
    case AttributeId::kResultAccuracy: return kAccuracyModes;
    default: HILO_UNREACHABLE(id, " has no keywords");
  }
}

CalleeKeys CalleeKeysOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kFusion:
    case Opcode::kAsyncStart: return {kCalls};
    case Opcode::kCall: return {kToApply};
    case Opcode::kWhile: return {kLoop};
    case Opcode::kConditional: return {kBranches, "branch_computations"};
    case Opcode::kSelectAndScatter: return {kSelectAndScatter};
    case Opcode::kCustomCall: return {kToApply, "called_computations", /*required=*/false};
    default: return CallsKernelComputations(opcode) ? CalleeKeys{kToApply} : CalleeKeys();
  }
}

}  // namespace hilo
