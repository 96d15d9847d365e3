// One custom call on its way to LAPACK. It checks the call's arrays and attributes as they are
// asked for, since LAPACK trusts the first and ends the process over the second. Then it sizes the
// workspaces and runs the routine once for each matrix of the batch, on the device's threads:
//
//   c.Run({c.Letter("uplo", "LU"), n, c.Overwritten(0, 0, {n, n}), Stride(n), c.Info(1)})
//
// Sizes are in Fortran's order, {rows, columns}; the arrays have them reversed, after the batch.
#ifndef HILO_RUNTIME_CPU_LIBRARY_LAPACK_CALL_H_
#define HILO_RUNTIME_CPU_LIBRARY_LAPACK_CALL_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/cpu/library/blas.h"
#include "runtime/cpu/library/task_team.h"
#include "runtime/custom_call.h"

namespace hilo {

// The leading dimension of a matrix with that many rows.
inline int64_t Stride(int64_t rows) { return std::max<int64_t>(rows, 1); }

class LapackCall {
 public:
  struct Argument {
    enum Kind : uint8_t { kAbsent, kInteger, kLetter, kArray, kScratch, kWorkspace };

    Argument() = default;  // Left out of the call.
    Argument(int64_t integer) : kind(kInteger), integer(integer) {}
    Argument(char letter) : kind(kLetter), integer(letter) {}
    Argument(Kind kind, ElementType type) : kind(kind), type(type) {}

    Kind kind = kAbsent;
    int64_t integer = 0;
    ElementType type = ElementType::kS32;
    MatrixView first;    // Of the batch. Scratch has no address yet.
    int64_t bytes = 0;   // For each matrix of the batch.
    int64_t offset = 0;  // In a thread's scratch.
  };

  // One matrix of the batch, with the scratch and the threads that work on it.
  struct Item {
    int64_t index;
    std::byte* scratch;
    const TaskTeam& team;

    std::byte* at(const Argument& array) const {
      return array.kind == Argument::kArray ? array.first.data + index * array.bytes
                                            : scratch + array.offset;
    }
    template <typename T>
    T* as(const Argument& array) const {
      return reinterpret_cast<T*>(at(array));
    }
    MatrixView operator[](const Argument& array) const {
      MatrixView matrix = array.first;
      matrix.data = at(array);
      return matrix;
    }
  };

  // A routine of LAPACK with its arguments.
  class Routine {
   public:
    void operator()(const Item& item) const;

   private:
    friend class LapackCall;

    const OpenBlas* library_ = nullptr;
    void* address_ = nullptr;
    std::vector<Argument> arguments_;
  };

  // What one matrix costs.
  struct Work {
    double multiplications = 0;  // Roughly.
    bool uses_team = false;
  };

  // `routine` is a name such as "potrf". The first operand has `rank` dimensions after the batch.
  LapackCall(std::string_view routine, ElementType type, int rank,
             const CustomCallArguments& arguments);

  ElementType type() const { return type_; }
  ElementType real_type() const { return ComponentType(type_); }
  bool is_complex() const { return IsComplex(type_); }

  // Of an operand's matrices. A vector has only Length.
  int64_t Rows(int operand) { return Dimension(operand, 0); }
  int64_t Columns(int operand) { return Dimension(operand, 1); }
  int64_t Length(int operand) { return Dimension(operand, 0); }

  // Attributes, from a backend_config such as `{uplo = 76 : ui8, left = true}`.
  int64_t Integer(std::string_view name);
  char Letter(std::string_view name, std::string_view allowed);

  // Without a type, these have that of the routine.
  using Type = std::optional<ElementType>;
  Argument Operand(int operand, Int64Span sizes, Type type = {});
  Argument Result(int result, Int64Span sizes, Type type = {});
  // A result that starts as a copy of an operand, unless the two are one buffer.
  Argument Overwritten(int operand, int result, Int64Span sizes, Type type = {});
  // A result of any shape that the routine will not write. It is set to zero.
  Argument Unused(int result);
  Argument Info(int result) { return Result(result, {}, ElementType::kS32); }
  // Each thread has its own, with unspecified values.
  Argument Scratch(Int64Span sizes, Type type = {});
  // Two arguments: an array, and its length, which the routine is asked for beforehand. The routine
  // computes that in 32 bits. So `length` says about how large it will be, for RequireCountable.
  Argument Workspace(double length, Type type = {});

  void Require(bool condition, std::string_view message);
  // Refuses a workspace whose elements LAPACK could not count.
  void RequireCountable(double length);

  // These two load OpenBLAS. What they give may be used only inside ForEachMatrix.
  const Blas* LoadBlas();
  Routine Prepare(std::string_view routine, std::vector<Argument> arguments);
  // The routine that the call is named after.
  Routine Prepare(std::vector<Argument> arguments) {
    return Prepare(routine_, std::move(arguments));
  }

  // These give the first error of all that went before, if there was one, and then run nothing.
  absl::Status ForEachMatrix(Work work, absl::FunctionRef<void(const Item&)> body);
  absl::Status Run(std::vector<Argument> arguments);

  // That of factoring the first operand.
  Work Factoring(bool uses_team = false);

 private:
  int64_t Dimension(int operand, int from_end);
  Argument Check(std::span<const ArrayView> arrays, std::string_view role, int i, Int64Span sizes,
                 Type type);
  void SizeWorkspaces(Routine& routine);
  bool has_work() const { return status_.ok() && count_ > 0; }

  std::string_view routine_;
  ElementType type_;
  int rank_;
  const CustomCallArguments& call_;
  Int64Span batch_;
  int64_t count_ = 0;                                  // Of matrices in the batch.
  std::vector<std::pair<Argument, Argument>> copies_;  // From an operand to a result.
  int64_t scratch_bytes_ = 0;                          // For each thread.
  absl::Status status_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_LIBRARY_LAPACK_CALL_H_
