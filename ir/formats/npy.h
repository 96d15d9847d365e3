// The .npy format: a header that is a Python dictionary, then the elements. For npz.cc.
#ifndef HILO_IR_FORMATS_NPY_H_
#define HILO_IR_FORMATS_NPY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "ir/formats/npz.h"

namespace hilo {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// One entry along a leading axis that has one for each rank.
struct RankSlice {
  int64_t rank = 0;
  int64_t ranks = 1;
};

// Reads a file of `size` bytes. `read` fills its argument with the next of them, or fails.
absl::StatusOr<NamedArray> ReadNpy(uint64_t size,
                                   absl::FunctionRef<absl::Status(std::span<std::byte>)> read,
                                   std::optional<RankSlice> slice = std::nullopt);

std::string NpyHeader(const Shape& array);
std::string SerializeNpy(const Literal& array);

// NumPy's name for a type, such as "float32". Empty if it has none.
std::string_view NumpyName(ElementType type);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_NPY_H_
