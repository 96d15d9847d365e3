#include "runtime/gpu/blas_choice.h"

#include <cstdio>
#include <vector>

#include "ir/literal.h"
#include "ir/status.h"
#include "runtime/gpu/stream_set.h"
#include "runtime/gpu/transfer.h"

namespace hilo::gpu {
namespace {

constexpr int32_t kSide = 16;                                  // Of the trial's square matrices.
constexpr int64_t kMatrixBytes = int64_t{kSide} * kSide * 16;  // In the widest type.

bool IsDevicesFailure(const absl::Status& status) {
  return IsSticky(status) || absl::IsResourceExhausted(status);
}

absl::StatusOr<Literal> MatrixOf(ElementType type, double value) {
  HILO_ASSIGN_OR_RETURN(Literal matrix, Literal::Create(Shape(type, {kSide, kSide})));
  for (int i = 0; i < kSide * kSide; ++i) matrix.SetComplex(i, value);
  return matrix;
}

// Squares a matrix of twos. `memory` has room for it and for the product.
absl::Status SquareMatrix(Blas& blas, StreamSet& streams, std::byte* memory, ElementType input,
                          ElementType output) {
  HILO_ASSIGN_OR_RETURN(const Literal twos, MatrixOf(input, 2));
  HILO_ASSIGN_OR_RETURN(const Literal expected, MatrixOf(output, 4 * kSide));
  HILO_ASSIGN_OR_RETURN(Literal product, MatrixOf(output, 0));
  const std::span<std::byte> result = product.mutable_bytes();
  const Gemm::Matrix operand = {memory, kSide};
  const Gemm gemm = {.m = kSide,
                     .n = kSide,
                     .k = kSide,
                     .a = operand,
                     .b = operand,
                     .c = {memory + kMatrixBytes, kSide},
                     .input = input,
                     .output = output};
  const Transfer up[] = {{operand.data, twos.bytes().data(), std::ssize(twos.bytes())},
                         {gemm.c.data, result.data(), std::ssize(result)}};
  const Transfer down[] = {{result.data(), gemm.c.data, std::ssize(result)}};
  HILO_ASSIGN_OR_RETURN(const BlasHandle handle, streams.blas_handle(blas, kMainSlot));
  HILO_RETURN_IF_ERROR(RunTransfers(streams, kMainSlot, CopyDirection::kToDevice, up));
  HILO_RETURN_IF_ERROR(blas.EnqueueGemm(handle, gemm));
  HILO_RETURN_IF_ERROR(RunTransfers(streams, kMainSlot, CopyDirection::kToHost, down));
  for (int i = 0; i < kSide * kSide; ++i) {
    if (product.GetComplex(i) != expected.GetComplex(i)) return Internal("its product is wrong");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Blas*> BlasChoice::For(ElementType input, ElementType output) {
  const std::scoped_lock lock(mutex_);
  if (!chosen_) {
    HILO_ASSIGN_OR_RETURN(chosen_, Choose());
  }
  if (*chosen_ == nullptr) return nullptr;
  if (!works_.contains({input, output})) {
    const absl::Status trial = Try(**chosen_, input, output);
    if (IsDevicesFailure(trial)) return trial;
    works_[{input, output}] = trial.ok();
    if (!trial.ok()) {
      Announce(StrCat("generated kernels from ", input, " to ", output),
               StrCat(name_, " does not work for them: ", trial.message()));
    }
  }
  return works_[{input, output}] ? *chosen_ : nullptr;
}

absl::StatusOr<Blas*> BlasChoice::Choose() {
  const BlasLibraries libraries = context_.driver->ListBlas();
  std::vector<std::string> unloaded;
  std::vector<std::string> broken;
  for (const std::string& name : libraries.names) {
    const absl::StatusOr<Blas*> blas = context_.driver->OpenBlas(name);
    if (!blas.ok()) {
      unloaded.emplace_back(blas.status().message());
      continue;
    }
    const absl::Status trial = Try(**blas, ElementType::kF32, ElementType::kF32);
    if (IsDevicesFailure(trial)) return trial;
    if (!trial.ok()) {
      broken.push_back(StrCat(name, " does not work: ", trial.message()));
      continue;
    }
    if (!broken.empty()) Announce(name, StrJoin(broken, "; "));
    name_ = name;
    works_[{ElementType::kF32, ElementType::kF32}] = true;
    return blas;
  }
  if (!libraries.names.empty()) {
    Announce("generated kernels",
             StrCat(StrJoin(broken.empty() ? unloaded : broken, "; "), "; ", libraries.advice));
  }
  return nullptr;
}

absl::Status BlasChoice::Try(Blas& blas, ElementType input, ElementType output) {
  HILO_RETURN_IF_ERROR(blas.CheckArchitecture(context_.description.arch));
  HILO_RETURN_IF_ERROR(context_.Enter());
  const absl::StatusOr<std::byte*> memory = allocator_.Allocate(2 * kMatrixBytes);
  HILO_RETURN_IF_ERROR(
      ExplainOutOfMemory(memory.status(), 2 * kMatrixBytes, "to try the BLAS library"));
  // Not the pool's, whose handles must all be of the library that is chosen.
  StreamSet streams(context_, allocator_);
  absl::Status status = SquareMatrix(blas, streams, *memory, input, output);
  status.Update(streams.Drain());
  allocator_.Free(*memory, 2 * kMatrixBytes);
  return status;
}

void BlasChoice::Announce(std::string_view choice, std::string_view reasons) const {
  const std::string note =
      StrCat("note: ", context_.name, " multiplies matrices with ", choice, ": ", reasons, "\n");
  std::fputs(note.c_str(), stderr);
}

}  // namespace hilo::gpu
