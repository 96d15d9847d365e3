#include "runtime/cpu/library/lapack.h"

#include <string>
#include <string_view>

#include "ir/status.h"
#include "runtime/cpu/library/lapack_routines.h"

namespace hilo {
namespace {

using enum LapackRoutine;

struct Implementation {
  LapackRoutine routine;
  absl::Status (*run)(LapackCall&);
};

constexpr Implementation kImplementations[] = {
    {kTrsm, lapack::TriangularSolve},
    {kGtsv, lapack::TridiagonalSolve},
    {kPotrf, lapack::Cholesky},
    {kGetrf, lapack::Lu},
    {kGeqrf, lapack::Qr},
    {kGeqp3, lapack::PivotedQr},
    {kOrgqr, lapack::HouseholderProduct},
    {kOrmqr, lapack::ApplyHouseholder},
    {kGehrd, lapack::Hessenberg},
    {kSytrd, lapack::Tridiagonalize},
    {kSyevd, lapack::HermitianEigenvalues},
    {kGesdd, lapack::DivideAndConquerSvd},
    {kGesvd, lapack::QrIterationSvd},
    {kGees, lapack::Schur},
    {kGeev, lapack::Eigenvalues},
};

absl::StatusOr<HostCall> MakeCall(Implementation implementation, ElementType type,
                                  std::string_view backend_config) {
  const std::string target = LapackTarget(implementation.routine, type);
  const absl::StatusOr<LapackOptions> parsed =
      ParseLapackOptions(implementation.routine, backend_config);
  if (!parsed.ok()) return WithContext(parsed.status(), target);
  return HostCall([=, options = *parsed](const CustomCallArguments& arguments) {
    LapackCall call(implementation.routine, type, options, arguments);
    return WithContext(implementation.run(call), target);
  });
}

}  // namespace

absl::Status RegisterLapackCalls(CustomCallRegistry& registry) {
  for (const Implementation& implementation : kImplementations) {
    for (const ElementType type : kLapackTypes) {
      HILO_RETURN_IF_ERROR(registry.RegisterHostCallFactory(
          LapackTarget(implementation.routine, type), [=](std::string_view backend_config) {
            return MakeCall(implementation, type, backend_config);
          }));
    }
  }
  return absl::OkStatus();
}

}  // namespace hilo
