#include "runtime/cpu/library/lapack.h"

#include <string>
#include <string_view>

#include "ir/status.h"
#include "runtime/cpu/library/lapack_routines.h"

namespace hilo {
namespace {

using enum ElementType;

struct Routine {
  std::string_view real_name;
  std::string_view complex_name;
  absl::Status (*run)(LapackCall&);
  int first_operand_rank = 2;
};

constexpr Routine kRoutines[] = {
    {"trsm", "trsm", lapack::TriangularSolve},
    {"gtsv", "gtsv", lapack::TridiagonalSolve, 1},
    {"potrf", "potrf", lapack::Cholesky},
    {"getrf", "getrf", lapack::Lu},
    {"geqrf", "geqrf", lapack::Qr},
    {"geqp3", "geqp3", lapack::PivotedQr},
    {"orgqr", "ungqr", lapack::HouseholderProduct},
    {"ormqr", "unmqr", lapack::ApplyHouseholder},
    {"gehrd", "gehrd", lapack::Hessenberg},
    {"sytrd", "hetrd", lapack::Tridiagonalize},
    {"syevd", "heevd", lapack::HermitianEigenvalues},
    {"gesdd", "gesdd", lapack::DivideAndConquerSvd},
    {"gesvd", "gesvd", lapack::QrIterationSvd},
    {"gees", "gees", lapack::Schur},
    {"geev", "geev", lapack::Eigenvalues},
};

}  // namespace

absl::Status RegisterLapackCalls(CustomCallRegistry& registry) {
  for (const Routine& routine : kRoutines) {
    for (const ElementType type : {kF32, kF64, kC64, kC128}) {
      const std::string_view name = IsComplex(type) ? routine.complex_name : routine.real_name;
      const std::string target = StrCat("lapack_", LapackPrefix(type), name, "_ffi");
      const auto call = [=](const CustomCallArguments& arguments) {
        LapackCall c(name, type, routine.first_operand_rank, arguments);
        return WithContext(routine.run(c), target);
      };
      HILO_RETURN_IF_ERROR(registry.RegisterHostCall(target, Platform::kCpu, call));
    }
  }
  return absl::OkStatus();
}

}  // namespace hilo
