// Pairs the arrays of a file with a module's parameters.
#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/formats/npy.h"
#include "ir/formats/npz.h"
#include "ir/formats/npz_ranks.h"
#include "ir/status.h"

namespace hilo {
namespace {

// An array that the parameters need.
struct ParameterLeaf {
  Shape shape;
  std::string name;
  std::string short_name;  // Without the suffix that XLA gave it.
  std::string description;
};

std::vector<ParameterLeaf> ParameterLeaves(std::span<const NamedShape> parameters) {
  std::vector<ParameterLeaf> wanted;
  for (size_t p = 0; p < parameters.size(); ++p) {
    const auto& [name, shape] = parameters[p];
    const size_t dot = name.find_last_not_of("0123456789");
    const std::string stem =
        dot != std::string::npos && name[dot] == '.' ? name.substr(0, dot) : name;
    const std::vector<Shape> leaves = shape.Leaves();
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (!leaves[i].is_array()) continue;
      const std::string suffix = shape.is_tuple() ? StrCat("/", i) : "";
      wanted.push_back({leaves[i], name + suffix, stem + suffix,
                        StrCat(shape.is_tuple() ? StrCat("leaf ", i, " of ") : "", "parameter ", p,
                               " (", name, ")")});
    }
  }
  return wanted;
}

std::string SomeNames(std::span<const NamedArray> arrays) {
  constexpr size_t kMostShown = 8;
  std::vector<std::string_view> names;
  for (const NamedArray& array : arrays.first(std::min(arrays.size(), kMostShown))) {
    names.push_back(array.name);
  }
  if (arrays.size() > kMostShown) names.emplace_back("...");
  return names.empty() ? "" : StrCat(" (", StrJoin(names, ", "), ")");
}

// Finds the array of the file for each leaf of the parameters.
absl::StatusOr<std::vector<const NamedArray*>> Pair(std::span<const NamedArray> arrays,
                                                    std::span<const ParameterLeaf> wanted) {
  absl::flat_hash_map<std::string, const NamedArray*> unused;
  for (const NamedArray& array : arrays) unused[array.name] = &array;
  const std::string counts =
      StrCat("the module takes ", wanted.size(), wanted.size() == 1 ? " array" : " arrays", " and ",
             arrays.size(), " came", SomeNames(arrays));
  std::vector<const NamedArray*> paired;
  for (const ParameterLeaf& want : wanted) {
    const std::string numbered = StrCat("arr_", paired.size());
    auto found = unused.find(numbered);
    if (found == unused.end()) found = unused.find(want.name);
    if (found == unused.end()) found = unused.find(want.short_name);
    if (found == unused.end()) {
      return InvalidArgument(want.description, " wants ", want.shape, ", but no array is named ",
                             numbered, " or ", want.name, ": ", counts);
    }
    paired.push_back(found->second);
    unused.erase(found);
  }
  if (arrays.size() == wanted.size()) return paired;
  const auto extra =
      std::ranges::find_if(arrays, [&](const NamedArray& a) { return unused.contains(a.name); });
  return InvalidArgument(
      extra == arrays.end() ? "a name comes twice" : "no parameter takes " + extra->name, ": ",
      counts);
}

absl::Status CheckArray(const NamedArray& array, const ParameterLeaf& want, int64_t replicas) {
  const Shape& came = array.value.shape();
  const ElementType type = want.shape.type();
  const Int64s sizes =
      Concatenated(replicas > 1 ? Int64s{replicas} : Int64s{}, want.shape.dimensions());
  const bool has_type = NumpyName(type).empty()
                            ? array.is_void && ByteWidth(came.type()) == ByteWidth(type)
                            : !array.is_void && came.type() == type;
  if (has_type && came.dimensions() == sizes) return absl::OkStatus();
  std::string message = StrCat(
      want.description, " wants ", Shape(type, sizes), ", but ", array.name, " is ",
      array.is_void ? StrCat("V", ByteWidth(came.type())) : std::string(NumpyName(came.type())),
      "[", StrJoin(came.dimensions()), "]");
  if (has_type && replicas > 1) {
    StrAppend(message, "; with ", replicas, " replicas each array has a leading axis of ",
              replicas);
  } else if (!has_type && NumpyName(type).empty()) {
    StrAppend(message, "; NumPy lacks ", type, ", so convert with ml_dtypes and save .view('V",
              ByteWidth(type), "')");
  } else if (!has_type) {
    const bool is_default = came.type() == ElementType::kF64 || came.type() == ElementType::kS64;
    if (is_default) StrAppend(message, "; ", NumpyName(came.type()), " is NumPy's default");
    StrAppend(message, "; convert it with .astype(np.", NumpyName(type), ")");
  }
  return InvalidArgument(message);
}

absl::StatusOr<Literal> ShareOf(const Literal& array, const Shape& shape, int64_t replica) {
  Literal share;
  if (array.shape().byte_size() == shape.byte_size()) {
    share = array.WithShape(shape);
  } else {
    HILO_ASSIGN_OR_RETURN(
        share, Literal::FromBytes(
                   shape, array.bytes().subspan(replica * shape.byte_size(), shape.byte_size())));
  }
  if (const int bits = BitWidth(shape.type()); bits < 8) {  // The other bits may be a sign's.
    for (uint8_t& byte : share.mutable_data<uint8_t>()) byte &= (1 << bits) - 1;
  }
  return share;
}

}  // namespace

std::vector<NamedShape> NamedParameters(const Computation& computation) {
  std::vector<NamedShape> parameters;
  for (const Instruction* parameter : computation.parameters()) {
    parameters.push_back({parameter->name(), parameter->shape()});
  }
  return parameters;
}

absl::StatusOr<std::vector<std::vector<Literal>>> MatchArguments(
    std::span<const NamedArray> arrays, std::span<const NamedShape> parameters, int64_t replicas) {
  const std::vector<ParameterLeaf> wanted = ParameterLeaves(parameters);
  HILO_ASSIGN_OR_RETURN(const std::vector<const NamedArray*> paired, Pair(arrays, wanted));
  for (size_t i = 0; i < wanted.size(); ++i) {
    HILO_RETURN_IF_ERROR(CheckArray(*paired[i], wanted[i], replicas));
  }
  std::vector<std::vector<Literal>> arguments(replicas);
  for (int64_t replica = 0; replica < replicas; ++replica) {
    auto next = paired.begin();
    for (const NamedShape& parameter : parameters) {
      std::vector<Literal> leaves;
      for (const Shape& leaf : parameter.shape.Leaves()) {
        HILO_ASSIGN_OR_RETURN(leaves.emplace_back(), leaf.is_array()
                                                         ? ShareOf((*next++)->value, leaf, replica)
                                                         : Literal::Create(leaf));
      }
      arguments[replica].push_back(Literal::FromLeaves(parameter.shape, leaves));
    }
  }
  return arguments;
}

absl::StatusOr<std::vector<Literal>> MatchArguments(std::span<const NamedArray> arrays,
                                                    const Computation& computation) {
  HILO_ASSIGN_OR_RETURN(std::vector<std::vector<Literal>> replicas,
                        MatchArguments(arrays, NamedParameters(computation)));
  return std::move(replicas[0]);
}

}  // namespace hilo
