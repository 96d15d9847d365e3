// NumPy's array files: .npz archives, stored or deflated, and lone .npy files.
//
// The arrays arr_0, arr_1, ... are the leaves of the parameters or of the result, in logical
// order. Types that NumPy lacks are void of their storage width. Tokens have no array.
#ifndef HILO_IR_FORMATS_NPZ_H_
#define HILO_IR_FORMATS_NPZ_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/computation.h"
#include "ir/literal.h"

namespace hilo {

// An array from a file, already little-endian and row-major.
struct NamedArray {
  std::string name;      // Without ".npy".
  Literal value;         // If `is_void`, of the unsigned type of that width.
  bool is_void = false;  // Its type is the parameter's to say.
};

// The content decides between npz and npy. A lone npy is named arr_0. Pickles are refused.
absl::StatusOr<std::vector<NamedArray>> ParseArrays(std::string_view bytes);
absl::StatusOr<std::vector<NamedArray>> ReadArrays(const std::string& path);

// An argument for each parameter of `computation`. The arrays are named arr_N, or after the
// parameters ("x" serves for "x.1", and leaf 2 of a tuple is "x.1/2"). A wrong count, shape or type
// gives an error that names the parameter, what it wants and what came.
absl::StatusOr<std::vector<Literal>> MatchArguments(std::span<const NamedArray> arrays,
                                                    const Computation& computation);

// An archive of the leaves of `value`. For several arrays, give a Literal::Tuple of them.
absl::StatusOr<std::string> SerializeNpz(const Literal& value);

// The file appears whole or not at all.
absl::Status WriteNpz(const std::string& path, const Literal& value);
absl::Status WriteNpy(const std::string& path, const Literal& array);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_NPZ_H_
