// The custom calls lapack_*_ffi, to which JAX lowers its linear algebra for the CPU: their names,
// and their backend_config as typed options. The runtime runs them, and passes rewrite some.
//
//   custom_call_target="lapack_strsm_ffi",
//   backend_config="{diag = 78 : ui8, side = 76 : ui8, trans_x = 78 : ui8, uplo = 85 : ui8}"
//
// That is the routine trsm on f32. The numbers are the codes of LAPACK's letters: N, L, N and U.
#ifndef HILO_IR_LAPACK_CALLS_H_
#define HILO_IR_LAPACK_CALLS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/instruction.h"

namespace hilo {

// Each has the name of its real form.
enum class LapackRoutine : uint8_t {
  kTrsm,
  kGtsv,
  kPotrf,
  kGetrf,
  kGeqrf,
  kGeqp3,
  kOrgqr,
  kOrmqr,
  kGehrd,
  kSytrd,
  kSyevd,
  kGesdd,
  kGesvd,
  kGees,
  kGeev,
};

inline constexpr ElementType kLapackTypes[] = {ElementType::kF32, ElementType::kF64,
                                               ElementType::kC64, ElementType::kC128};

// The options of all routines. A routine reads those that name it.
struct LapackOptions {
  char side = 'L';           // trsm. The triangle multiplies from the left (L) or the right (R).
  char uplo = 'L';           // trsm, potrf, sytrd, syevd. The lower (L) or upper (U) triangle.
  char trans_x = 'N';        // trsm. As it is (N), transposed (T), or also conjugated (C).
  char diag = 'N';           // trsm. The diagonal is as stored (N), or is ones (U).
  char mode = 'N';           // syevd, gesdd, gesvd, gees. Which vectors are wanted.
  char sort = 'N';           // gees. Hilo has only the unsorted form.
  char compute_left = 'N';   // geev. V if those vectors are wanted.
  char compute_right = 'N';  // geev.
  int64_t left = 0;          // ormqr. Whether Q multiplies from the left.
  int64_t transpose = 0;     // ormqr. Whether the adjoint of Q does.
  int64_t low = 0;           // gehrd. The first and last row to reduce, counted from 1.
  int64_t high = 0;          // gehrd.
};

// Fails if an option of the routine is missing, or is a letter that the routine does not know.
absl::StatusOr<LapackOptions> ParseLapackOptions(LapackRoutine routine,
                                                 std::string_view backend_config);
std::string ToBackendConfig(LapackRoutine routine, const LapackOptions& options);

// 's', 'd', 'c' or 'z'.
char LapackPrefix(ElementType type);
// The name without the prefix: "orgqr" for a real type, and "ungqr" for a complex one.
std::string_view LapackName(LapackRoutine routine, ElementType type);
// For example "lapack_sorgqr_ffi".
std::string LapackTarget(LapackRoutine routine, ElementType type);

// The routine that an instruction calls, if it calls one for the type of its first operand.
std::optional<LapackRoutine> LapackRoutineOf(const Instruction& instruction);

}  // namespace hilo

#endif  // HILO_IR_LAPACK_CALLS_H_
