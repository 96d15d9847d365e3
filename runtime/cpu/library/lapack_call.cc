#include "runtime/cpu/library/lapack_call.h"

#include <array>
#include <cstring>
#include <limits>

#include "ir/status.h"
#include "runtime/client/host_call_context.h"

namespace hilo {
namespace {

using Argument = LapackCall::Argument;

constexpr int64_t kLargestInteger = std::numeric_limits<int32_t>::max();
// Some of OpenBLAS's kernels sum in an order that depends on the alignment of an array.
constexpr int64_t kAlignment = 64;

// Estimates the cycles of one matrix, which decide how many threads help. A large matrix fills
// vectors, and a small one does not. The constants were not measured.
int64_t CyclesFor(double multiplications) {
  constexpr double kCallCycles = 50;
  constexpr double kVectorLanes = 8;
  constexpr double kMostScalarMultiplications = 1e4;
  constexpr double kMostCycles = 1e12;
  const double scalar_cycles = std::min(multiplications, kMostScalarMultiplications);
  const double vector_cycles = multiplications / kVectorLanes;
  return static_cast<int64_t>(std::min(kCallCycles + scalar_cycles + vector_cycles, kMostCycles));
}

// A task is as many matrices as take about this many cycles. It was not measured.
constexpr int64_t kCyclesPerTask = 10'000;

Argument Array(Argument::Kind kind, ElementType type, Int64Span sizes) {
  Argument array(kind, type);
  const int64_t rows = sizes.empty() ? 1 : sizes[0];
  const int64_t columns = sizes.size() < 2 ? 1 : sizes[1];
  array.first = {nullptr, rows, columns, Stride(rows), ByteWidth(type)};
  return array;
}

bool HasSizes(const Shape& shape, Int64Span batch, Int64Span sizes) {
  const Int64Span all = shape.dimensions();
  return all.size() == batch.size() + sizes.size() && all.first(batch.size()) == batch &&
         std::equal(sizes.begin(), sizes.end(), all.rbegin());
}

// The length that a workspace query has written to the first element of the workspace.
int64_t QueriedLength(ElementType workspace_type, const std::byte* workspace) {
  const auto first = [&]<typename T>(T value) {
    std::memcpy(&value, workspace, sizeof value);
    return static_cast<double>(value);
  };
  const ElementType type = ComponentType(workspace_type);
  // An f32 may have rounded the length down.
  const double length = type == ElementType::kF32   ? first(0.0f) * (1 + 0x1p-22)
                        : type == ElementType::kF64 ? first(0.0)
                                                    : first(int32_t{0});
  return std::min(static_cast<int64_t>(length) + 1, kLargestInteger);
}

}  // namespace

void LapackCall::Routine::operator()(const BatchItem& item) const {
  std::array<FortranArgument, OpenBlas::kMostArguments> list;
  size_t count = 0;
  for (const Argument& argument : arguments_) {
    switch (argument.kind) {
      case Argument::kAbsent: break;
      case Argument::kInteger: list[count++] = argument.integer; break;
      case Argument::kLetter: list[count++] = static_cast<char>(argument.integer); break;
      case Argument::kArray:
      case Argument::kScratch: list[count++] = item.at(argument); break;
      case Argument::kWorkspace:
        list[count++] = item.at(argument);
        list[count++] = argument.integer;
        break;
    }
  }
  library_->Call(address_, std::span(list).first(count));
}

LapackCall::LapackCall(LapackRoutine routine, ElementType type, const LapackOptions& options,
                       const CustomCallArguments& arguments)
    : routine_(LapackName(routine, type)),
      type_(type),
      rank_(routine == LapackRoutine::kGtsv ? 1 : 2),
      options_(options),
      call_(arguments) {
  Dimension(0, rank_ - 1);
  if (!status_.ok()) return;
  const Int64Span dimensions = call_.operands[0].shape.dimensions();
  batch_ = dimensions.first(dimensions.size() - rank_);
  count_ = Product(batch_);
}

void LapackCall::Require(bool condition, std::string_view message) {
  if (!condition) status_.Update(InvalidArgument(message));
}

void LapackCall::RequireCountable(double length) {
  if (length <= kLargestInteger) return;
  status_.Update(Unimplemented("the matrix is too large for LAPACK, whose 32-bit integers cannot",
                               " count a workspace of ",
                               static_cast<int64_t>(std::min(length, 0x1p62)), " elements"));
}

int64_t LapackCall::Dimension(int operand, int from_end) {
  if (operand >= std::ssize(call_.operands) || from_end >= call_.operands[operand].shape.rank()) {
    status_.Update(InvalidArgument("operand ", operand, " is missing or has too few dimensions"));
  }
  if (!status_.ok()) return 0;
  const int64_t size = call_.operands[operand].shape.dimensions().rbegin()[from_end];
  Require(size <= kLargestInteger, "a dimension is too large for LAPACK's 32-bit integers");
  return status_.ok() ? size : 0;
}

Argument LapackCall::Check(std::span<const ArrayView> arrays, std::string_view role, int i,
                           Int64Span sizes, Type type) {
  Argument array = Array(Argument::kArray, type.value_or(type_), sizes);
  if (i >= std::ssize(arrays)) status_.Update(InvalidArgument(role, " ", i, " is missing"));
  if (!status_.ok()) return array;
  const Shape& shape = arrays[i].shape;
  if (shape.type() != array.type || !HasSizes(shape, batch_, sizes)) {
    const Shape expected(array.type, Concatenated(batch_, Int64s(sizes.rbegin(), sizes.rend())));
    status_ = InvalidArgument(role, " ", i, " lies in memory as ", shape, ", but must as ",
                              expected, " (matrices are column-major)");
  }
  if (!has_work()) return array;
  array.first.data = static_cast<std::byte*>(arrays[i].data);
  array.bytes = Product(sizes) * array.first.element_bytes;
  return array;
}

Argument LapackCall::Operand(int operand, Int64Span sizes, Type type) {
  return Check(call_.operands, "operand", operand, sizes, type);
}

Argument LapackCall::Result(int result, Int64Span sizes, Type type) {
  return Check(call_.results, "result", result, sizes, type);
}

Argument LapackCall::Overwritten(int operand, int result, Int64Span sizes, Type type) {
  const Argument source = Operand(operand, sizes, type);
  const Argument target = Result(result, sizes, type);
  if (source.first.data != target.first.data) copies_.emplace_back(source, target);
  return target;
}

Argument LapackCall::Unused(int result) {
  Require(result < std::ssize(call_.results), StrCat("result ", result, " is missing"));
  if (status_.ok()) {
    const ArrayView& array = call_.results[result];
    std::fill_n(static_cast<std::byte*>(array.data), array.shape.byte_size(), std::byte{0});
  }
  return Scratch({});
}

Argument LapackCall::Scratch(Int64Span sizes, Type type) {
  Argument array = Array(Argument::kScratch, type.value_or(type_), sizes);
  if (!has_work()) return array;
  array.bytes = Product(sizes) * array.first.element_bytes;
  array.offset = scratch_bytes_;
  scratch_bytes_ += RoundUp(array.bytes + 1, kAlignment);  // LAPACK may write one of no elements.
  return array;
}

Argument LapackCall::Workspace(double length, Type type) {
  constexpr double kFixedPart = 65 * 64;  // The triangle of a block of reflectors.
  RequireCountable(length + kFixedPart);
  return {Argument::kWorkspace, type.value_or(type_)};
}

const Blas* LapackCall::LoadBlas() {
  if (!has_work()) return nullptr;
  const absl::StatusOr<const Blas*> blas = Blas::For(type_);
  status_ = blas.status();
  return blas.value_or(nullptr);
}

LapackCall::Routine LapackCall::Prepare(std::string_view routine, std::vector<Argument> arguments) {
  Routine prepared;
  prepared.arguments_ = std::move(arguments);
  if (!has_work()) return prepared;
  status_ = [&]() -> absl::Status {
    HILO_ASSIGN_OR_RETURN(prepared.library_, OpenBlas::Get());
    HILO_ASSIGN_OR_RETURN(prepared.address_,
                          prepared.library_->Find(StrCat(LapackPrefix(type_), routine)));
    return absl::OkStatus();
  }();
  if (status_.ok()) SizeWorkspaces(prepared);
  return prepared;
}

// Asks the routine how long each workspace must be, by calling it with a length of -1. That query
// touches at most the first element of each array, so small dummy arrays are enough.
void LapackCall::SizeWorkspaces(Routine& routine) {
  if (std::ranges::count(routine.arguments_, Argument::kWorkspace, &Argument::kind) == 0) return;
  alignas(kAlignment) std::array<std::byte, OpenBlas::kMostArguments * kAlignment> dummies = {};
  Routine query = routine;
  for (int64_t i = 0; Argument& argument : query.arguments_) {
    if (argument.kind == Argument::kArray) argument.kind = Argument::kScratch;
    if (argument.kind == Argument::kWorkspace) argument.integer = -1;
    argument.offset = i++ * kAlignment;
  }
  query({0, dummies.data(), TaskTeam(call_, 1)});
  for (int64_t i = 0; Argument& argument : routine.arguments_) {
    const std::byte* answer = &dummies[i++ * kAlignment];
    if (argument.kind != Argument::kWorkspace) continue;
    argument.integer = QueriedLength(argument.type, answer);
    Require(argument.integer > 0, "the workspace is too large for LAPACK's 32-bit integers");
    argument.offset = Scratch({argument.integer}, argument.type).offset;
  }
}

LapackCall::Work LapackCall::FactorizationWork(bool uses_team) {
  const auto rows = static_cast<double>(Rows(0));
  const auto columns = static_cast<double>(rank_ == 2 ? Columns(0) : 1);
  return {rows * columns * std::min(rows, columns), uses_team};
}

// Threads share the batch, unless it is too small for them and each matrix can be shared instead.
// The bits are the same either way.
absl::Status LapackCall::ForEachMatrix(Work work, absl::FunctionRef<void(const BatchItem&)> body) {
  if (!has_work()) return status_;
  const int64_t cycles = CyclesFor(work.multiplications);
  const int64_t matrices_per_task = CeilDiv(kCyclesPerTask, cycles);
  const int64_t tasks = CeilDiv(count_, matrices_per_task);
  int batch_threads = ThreadsFor(call_, tasks, matrices_per_task * cycles);
  int matrix_threads = 1;
  if (work.uses_team) {
    const int useful = ThreadsFor(call_, CeilDiv(cycles, kCyclesPerTask), kCyclesPerTask);
    if (useful > batch_threads) {
      matrix_threads = useful;
      batch_threads = 1;
    }
  }

  std::optional<hilo::Workspace> scratch;
  if (scratch_bytes_ > 0) {
    HILO_ASSIGN_OR_RETURN(scratch, AllocateWorkspace(call_, batch_threads * scratch_bytes_));
  }
  const TaskTeam matrix_team(call_, matrix_threads);
  TaskTeam(call_, batch_threads).Run(tasks, [&](int64_t task, int thread) {
    const int64_t begin = task * matrices_per_task;
    const int64_t end = std::min(begin + matrices_per_task, count_);
    BatchItem item = {begin, scratch ? scratch->data() + thread * scratch_bytes_ : nullptr,
                      matrix_team};
    for (const auto& [source, target] : copies_) {
      std::copy_n(item.at(source), (end - begin) * source.bytes, item.at(target));
    }
    for (; item.index < end; ++item.index) body(item);
  });
  return absl::OkStatus();
}

absl::Status LapackCall::Run(std::vector<Argument> arguments) {
  const Routine routine = Prepare(std::move(arguments));
  return ForEachMatrix(FactorizationWork(), routine);
}

}  // namespace hilo
