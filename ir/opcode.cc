#include "ir/opcode.h"

#include <array>
#include <initializer_list>

#include "absl/container/flat_hash_map.h"
#include "ir/schema.h"
#include "ir/str_cat.h"

namespace hilo {
namespace {

using enum AttributeId;

constexpr int kVariadic = -1;

enum Trait : uint16_t {
  kCommutative = 1 << 0,
  kExpensive = 1 << 1,
  kControlFlow = 1 << 2,
  kCallsKernel = 1 << 3,
  kCollective = 1 << 4,
  kStart = 1 << 5,
  kDone = 1 << 6,
  kSideEffect = 1 << 7,
  // Elementwise, on these types.
  kOnPred = 1 << 8,
  kOnIntegers = 1 << 9,
  kOnFloats = 1 << 10,
  kOnComplex = 1 << 11,
  kOnNumbers = kOnIntegers | kOnFloats | kOnComplex,
  kOnAnyType = kOnPred | kOnNumbers,
};

struct AttributeList {
  std::array<AttributeId, 16> ids{};
  size_t size = 0;
};

template <typename... Ids>
constexpr AttributeList List(Ids... ids) {
  return {{ids...}, sizeof...(ids)};
}

struct Row {
  std::string_view name;
  int arity;
  uint16_t traits;
  AttributeList required;
  AttributeList optional;
};

constexpr Row kRows[] = {
#define HILO_OPCODE(key, name, arity, traits, required, optional) \
  {name, arity, traits, List required, List optional},
#include "ir/opcodes.def"
};

constexpr Opcode kOpcodes[] = {
#define HILO_OPCODE(key, ...) Opcode::k##key,
#include "ir/opcodes.def"
};

const Row& RowOf(Opcode opcode) { return kRows[static_cast<int>(opcode)]; }
bool Has(Opcode opcode, Trait trait) { return RowOf(opcode).traits & trait; }

}  // namespace

std::span<const Opcode> AllOpcodes() { return kOpcodes; }
std::string_view Name(Opcode opcode) { return RowOf(opcode).name; }

std::optional<Opcode> ParseOpcode(std::string_view name) {
  static const auto* const by_name = [] {
    auto* map = new absl::flat_hash_map<absl::string_view, Opcode>;
    for (Opcode opcode : kOpcodes) map->emplace(ToAbsl(Name(opcode)), opcode);
    return map;
  }();
  const auto found = by_name->find(ToAbsl(name));
  if (found == by_name->end()) return std::nullopt;
  return found->second;
}

std::optional<int> Arity(Opcode opcode) {
  if (RowOf(opcode).arity == kVariadic) return std::nullopt;
  return RowOf(opcode).arity;
}

std::span<const AttributeId> RequiredAttributes(Opcode opcode) {
  return {RowOf(opcode).required.ids.data(), RowOf(opcode).required.size};
}

std::span<const AttributeId> OptionalAttributes(Opcode opcode) {
  return {RowOf(opcode).optional.ids.data(), RowOf(opcode).optional.size};
}

bool TakesType(Opcode opcode, ElementType type) {
  if (type == ElementType::kPred) return Has(opcode, kOnPred);
  if (IsInteger(type)) return Has(opcode, kOnIntegers);
  return Has(opcode, IsFloat(type) ? kOnFloats : kOnComplex);
}

bool IsElementwise(Opcode opcode) { return Has(opcode, kOnAnyType); }
bool IsCommutative(Opcode opcode) { return Has(opcode, kCommutative); }
bool IsExpensive(Opcode opcode) { return Has(opcode, kExpensive); }
bool IsControlFlow(Opcode opcode) { return Has(opcode, kControlFlow); }
bool CallsKernelComputations(Opcode opcode) { return Has(opcode, kCallsKernel); }
bool IsCollective(Opcode opcode) { return Has(opcode, kCollective); }
bool IsAsyncStart(Opcode opcode) { return Has(opcode, kStart); }
bool IsAsyncDone(Opcode opcode) { return Has(opcode, kDone); }
bool AlwaysHasSideEffect(Opcode opcode) { return Has(opcode, kSideEffect); }

}  // namespace hilo
