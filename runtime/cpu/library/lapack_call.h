// Turns one custom call into calls to LAPACK. LAPACK trusts the sizes of its arrays, so this class
// checks each array when it is asked for one. Then it sizes the workspaces, and runs the routine
// once for each matrix of the batch, on the device's threads. This is all that potrf needs:
//
//   c.Run({c.options().uplo, n, c.Overwritten(0, 0, {n, n}), Stride(n), c.Info(1)})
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
#include "ir/lapack_calls.h"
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
    MatrixView first;    // The first matrix of the batch. Scratch has no address yet.
    int64_t bytes = 0;   // The size of each matrix.
    int64_t offset = 0;  // Where it lies in a thread's scratch.
  };

  // One matrix of the batch, with the scratch and the threads that work on it.
  struct BatchItem {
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
    void operator()(const BatchItem& item) const;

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

  LapackCall(LapackRoutine routine, ElementType type, const LapackOptions& options,
             const CustomCallArguments& arguments);

  const LapackOptions& options() const { return options_; }
  ElementType type() const { return type_; }
  ElementType real_type() const { return ComponentType(type_); }
  bool is_complex() const { return IsComplex(type_); }

  // The sizes of an operand's matrices, or the length of its vectors.
  int64_t Rows(int operand) { return Dimension(operand, 0); }
  int64_t Columns(int operand) { return Dimension(operand, 1); }
  int64_t Length(int operand) { return Dimension(operand, 0); }

  // The arrays of the call. Their type is that of the routine unless another is given.
  using Type = std::optional<ElementType>;
  Argument Operand(int operand, Int64Span sizes, Type type = {});
  Argument Result(int result, Int64Span sizes, Type type = {});
  // A result that starts as a copy of an operand, unless the two are one buffer.
  Argument Overwritten(int operand, int result, Int64Span sizes, Type type = {});
  // A result of any shape that the routine will not write. It is set to zero.
  Argument Unused(int result);
  Argument Info(int result) { return Result(result, {}, ElementType::kS32); }
  // A temporary array with unspecified values. Each thread has its own.
  Argument Scratch(Int64Span sizes, Type type = {});
  // Two arguments: an array, and its length, which the routine is asked for beforehand. The routine
  // computes that in 32 bits. So `length` says about how large it will be, for RequireCountable.
  Argument Workspace(double length, Type type = {});

  void Require(bool condition, std::string_view message);
  // Refuses a workspace whose elements LAPACK could not count.
  void RequireCountable(double length);

  // LoadBlas and Prepare load OpenBLAS. Their results may be used only inside ForEachMatrix.
  const Blas* LoadBlas();
  Routine Prepare(std::string_view routine, std::vector<Argument> arguments);
  // The routine that the call is named after.
  Routine Prepare(std::vector<Argument> arguments) {
    return Prepare(routine_, std::move(arguments));
  }

  // If any earlier method found an error, these two return it and run nothing.
  absl::Status ForEachMatrix(Work work, absl::FunctionRef<void(const BatchItem&)> body);
  absl::Status Run(std::vector<Argument> arguments);

  // The work of factoring one matrix of the first operand.
  Work FactorizationWork(bool uses_team = false);

 private:
  int64_t Dimension(int operand, int from_end);
  Argument Check(std::span<const ArrayView> arrays, std::string_view role, int i, Int64Span sizes,
                 Type type);
  void SizeWorkspaces(Routine& routine);
  bool has_work() const { return status_.ok() && count_ > 0; }

  std::string_view routine_;
  ElementType type_;
  int rank_;  // The dimensions of the first operand that follow the batch.
  const LapackOptions& options_;
  const CustomCallArguments& call_;
  Int64Span batch_;
  int64_t count_ = 0;                                  // The matrices in the batch.
  std::vector<std::pair<Argument, Argument>> copies_;  // From an operand to a result.
  int64_t scratch_bytes_ = 0;                          // For each thread.
  absl::Status status_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_LIBRARY_LAPACK_CALL_H_
