#include "ir/attributes.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "ir/schema.h"
#include "ir/sharding.h"
#include "ir/status.h"

namespace hilo {
namespace {

template <typename T>
bool Equal(const Attribute& a, const Attribute& b) {
  return a.value<T>() == b.value<T>();
}

// Values that seldom tell two instructions apart are left out of the hash.
template <typename T>
size_t HashValue(const Attribute& attribute) {
  const T& value = attribute.value<T>();
  size_t hash = 0;
  if constexpr (std::is_same_v<T, Literal>) {
    hash = value.Hash();
  } else if constexpr (std::is_same_v<T, SliceRanges>) {
    for (const SliceRange& range : value) hash = absl::HashOf(hash, range.start, range.limit);
  } else if constexpr (std::is_same_v<T, Padding>) {
    for (const PaddingDimension& padding : value) hash = absl::HashOf(hash, padding.low);
  } else if constexpr (std::is_scalar_v<T> || std::is_same_v<T, Int64s> ||
                       std::is_same_v<T, std::string>) {
    hash = absl::HashOf(value);
  }
  return hash;
}

struct Row {
  std::string_view name;
  AttributeCodec codec;
  bool (*equal)(const Attribute&, const Attribute&);
  size_t (*hash)(const Attribute&);
};

constexpr Row kRows[] = {
#define HILO_ATTRIBUTE(key, name, type, codec) \
  {name, AttributeCodec::codec, Equal<type>, HashValue<type>},
#include "ir/attributes.def"
};

const Row& RowOf(AttributeId id) { return kRows[static_cast<int>(id)]; }

}  // namespace

std::string_view Name(Direction direction) {
  constexpr std::string_view kNames[] = {"EQ", "NE", "LT", "LE", "GT", "GE"};
  return kNames[static_cast<int>(direction)];
}

OperandRounding RoundingOf(DotAlgorithm algorithm) {
  using enum DotAlgorithm;
  switch (algorithm) {
    case kF16F16F16:
    case kF16F16F32: return {ElementType::kF16};
    case kBF16BF16BF16:
    case kBF16BF16F32: return {ElementType::kBF16};
    case kTF32TF32F32: return {ElementType::kF32, /*is_tf32=*/true};
    case kF32F32F32: return {ElementType::kF32};
    case kF64F64F64: return {ElementType::kF64};
    default: return {};  // Several passes approach the operands' own precision.
  }
}

Attribute EnumAttribute(AttributeId id, size_t number) {
  switch (id) {
    case AttributeId::kDirection: return {attr::kDirection, static_cast<Direction>(number)};
    case AttributeId::kAlgorithm: return {attr::kAlgorithm, static_cast<DotAlgorithm>(number)};
    case AttributeId::kRngAlgorithm:
      return {attr::kRngAlgorithm, static_cast<RngAlgorithm>(number)};
    default: HILO_UNREACHABLE(id, " is no enum");
  }
}

size_t EnumNumber(const Attribute& attribute) {
  switch (attribute.id()) {
    case AttributeId::kDirection: return static_cast<size_t>(attribute.value<Direction>());
    case AttributeId::kAlgorithm: return static_cast<size_t>(attribute.value<DotAlgorithm>());
    case AttributeId::kRngAlgorithm: return static_cast<size_t>(attribute.value<RngAlgorithm>());
    default: HILO_UNREACHABLE(attribute.id(), " is no enum");
  }
}

std::string_view Name(AttributeId id) { return RowOf(id).name; }
AttributeCodec CodecOf(AttributeId id) { return RowOf(id).codec; }

bool Attribute::operator==(const Attribute& other) const {
  return id_ == other.id_ && (value_ == other.value_ || RowOf(id_).equal(*this, other));
}

size_t Attribute::Hash() const { return absl::HashOf(id_, RowOf(id_).hash(*this)); }

Attributes::Attributes(std::initializer_list<Attribute> attributes) {
  for (const Attribute& attribute : attributes) Set(attribute);
}

const Attribute* Attributes::Find(AttributeId id) const {
  for (const Attribute& attribute : attributes_) {
    if (attribute.id() == id) return &attribute;
  }
  return nullptr;
}

void Attributes::Set(Attribute attribute) {
  const auto place = std::ranges::lower_bound(attributes_, attribute.id(), {}, &Attribute::id);
  if (place != attributes_.end() && place->id() == attribute.id()) {
    *place = std::move(attribute);
  } else {
    attributes_.insert(place, std::move(attribute));
  }
}

void Attributes::Erase(AttributeId id) {
  std::erase_if(attributes_, [id](const Attribute& attribute) { return attribute.id() == id; });
}

// Instantiated here once for each type, which keeps every other file quick to compile.
template <typename T>
std::shared_ptr<const void> Attribute::Box(T&& value) {
  return std::make_shared<const T>(std::forward<T>(value));
}

template <typename T>
const T& Attributes::Default() {
  static const T* const value = new T();
  return *value;
}

#define HILO_ATTRIBUTE_TYPE(T)                                 \
  template std::shared_ptr<const void> Attribute::Box<T>(T&&); \
  template const T& Attributes::Default<T>()

HILO_ATTRIBUTE_TYPE(bool);
HILO_ATTRIBUTE_TYPE(int64_t);
HILO_ATTRIBUTE_TYPE(double);
HILO_ATTRIBUTE_TYPE(std::string);
HILO_ATTRIBUTE_TYPE(Int64s);
HILO_ATTRIBUTE_TYPE(Int64Lists);
HILO_ATTRIBUTE_TYPE(StringPairs);
HILO_ATTRIBUTE_TYPE(Direction);
HILO_ATTRIBUTE_TYPE(Precisions);
HILO_ATTRIBUTE_TYPE(DotAlgorithm);
HILO_ATTRIBUTE_TYPE(RngAlgorithm);
HILO_ATTRIBUTE_TYPE(ResultAccuracy);
HILO_ATTRIBUTE_TYPE(Sharding);
HILO_ATTRIBUTE_TYPE(SliceRanges);
HILO_ATTRIBUTE_TYPE(Padding);
HILO_ATTRIBUTE_TYPE(Window);
HILO_ATTRIBUTE_TYPE(ConvolutionDimensions);
HILO_ATTRIBUTE_TYPE(ReplicaGroups);
HILO_ATTRIBUTE_TYPE(Aliases);
HILO_ATTRIBUTE_TYPE(Literal);
HILO_ATTRIBUTE_TYPE(Shape);
HILO_ATTRIBUTE_TYPE(Shapes);

}  // namespace hilo
