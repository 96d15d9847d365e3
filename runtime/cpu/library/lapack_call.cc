#include "runtime/cpu/library/lapack_call.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <tuple>
#include <utility>

#include "absl/strings/numbers.h"
#include "ir/status.h"
#include "re2/re2.h"

namespace hilo {
namespace {

using Argument = LapackCall::Argument;

constexpr int64_t kLargestInteger = std::numeric_limits<int32_t>::max();

absl::StatusOr<void*> FindRoutine(const std::string& routine) {
  static void* const library = [] {
    void* handle = dlopen("liblapack.so.3", RTLD_NOW | RTLD_LOCAL);
    return handle ? handle : dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  }();
  if (!library) {
    return FailedPrecondition("cannot open liblapack.so.3: install LAPACK (on Debian, liblapack3)");
  }
  void* function = dlsym(library, StrCat(routine, "_").c_str());
  if (!function) return FailedPrecondition("the installed LAPACK lacks ", routine);
  return function;
}

// Fortran takes each argument by address, and after them the length of each string. All are one
// word wide and the caller removes them, so one signature with words to spare serves all routines.
void CallFortran(void* function, std::span<const Argument> arguments, int64_t batch) {
  constexpr size_t kWords = 20;
  std::array<uintptr_t, kWords> words;
  std::array<int32_t, kWords> integers;
  std::array<char, kWords> letters;
  words.fill(1);
  size_t n = 0;
  for (const Argument& argument : arguments) {
    if (argument.kind == Argument::kArray || argument.kind == Argument::kWorkspace) {
      words[n++] = reinterpret_cast<uintptr_t>(argument.at(batch));
    }
    if (argument.kind == Argument::kInteger || argument.kind == Argument::kWorkspace) {
      integers[n] = static_cast<int32_t>(argument.integer);
      words[n] = reinterpret_cast<uintptr_t>(&integers[n]);
      ++n;
    }
    if (argument.kind == Argument::kLetter) {
      letters[n] = static_cast<char>(argument.integer);
      words[n] = reinterpret_cast<uintptr_t>(&letters[n]);
      ++n;
    }
  }
  std::apply(
      [&](auto... word) { reinterpret_cast<void (*)(decltype(word)...)>(function)(word...); },
      words);
}

// A workspace query answers in the first element of the workspace.
int64_t AnsweredLength(const Argument& workspace) {
  const auto first = [&]<typename T>(T value) {
    std::memcpy(&value, workspace.data, sizeof value);
    return static_cast<double>(value);
  };
  const ElementType type = ComponentType(workspace.type);
  // An f32 may have rounded the length down.
  const double length = type == ElementType::kF32   ? first(0.0f) * (1 + 0x1p-22)
                        : type == ElementType::kF64 ? first(0.0)
                                                    : first(int32_t{0});
  return static_cast<int64_t>(length) + 1;
}

}  // namespace

LapackCall::LapackCall(std::string routine, ElementType type, int rank,
                       const CustomCallArguments& arguments)
    : routine_(std::move(routine)), type_(type), call_(arguments) {
  Dimension(0, rank - 1);
  if (!status_.ok()) return;
  const Int64s& dimensions = call_.operands[0].shape.dimensions();
  batch_.assign(dimensions.begin(), dimensions.end() - rank);
}

void LapackCall::Require(bool condition, std::string_view message) {
  if (!condition) status_.Update(InvalidArgument(message));
}

int64_t LapackCall::Dimension(int operand, int from_end) {
  Require(operand < std::ssize(call_.operands) && from_end < call_.operands[operand].shape.rank(),
          StrCat("operand ", operand, " is missing or has too few dimensions"));
  if (!status_.ok()) return 0;
  const int64_t size = call_.operands[operand].shape.dimensions().rbegin()[from_end];
  Require(size <= kLargestInteger, "a dimension is too large for LAPACK's 32-bit integers");
  return status_.ok() ? size : 0;
}

int64_t LapackCall::Integer(std::string_view name) {
  static const LazyRE2 kAttribute = {R"((\w+)\s*=\s*(true|false|-?\d+))"};
  re2::StringPiece rest(call_.backend_config.data(), call_.backend_config.size());
  for (std::string key, text; RE2::FindAndConsume(&rest, *kAttribute, &key, &text);) {
    if (key != name) continue;
    if (text == "true" || text == "false") return text == "true";
    if (int64_t value = 0; absl::SimpleAtoi(text, &value)) return value;
  }
  Require(false, StrCat("backend_config has no attribute '", name, "'"));
  return 0;
}

char LapackCall::Letter(std::string_view name, std::string_view allowed) {
  const int64_t code = Integer(name);
  Require(std::ranges::count(allowed, code) > 0,
          StrCat("attribute '", name, "' is ", code,
                 ", but must be the code of one of the letters ", allowed));
  return static_cast<char>(code);
}

Argument LapackCall::Check(std::span<const ArrayView> arrays, std::string_view role, int i,
                           Int64Span sizes, Type type) {
  Argument array(Argument::kArray, type.value_or(type_));
  Require(i < std::ssize(arrays), StrCat(role, " ", i, " is missing"));
  if (!status_.ok()) return array;
  const Shape expected(array.type, Concatenated(batch_, Int64s(sizes.rbegin(), sizes.rend())));
  if (arrays[i].shape != expected) {
    status_ = InvalidArgument(role, " ", i, " lies in memory as ", arrays[i].shape,
                              ", but must as ", expected, " (matrices are column-major)");
  }
  array.data = static_cast<std::byte*>(arrays[i].data);
  array.batch_stride = Shape(array.type, sizes).byte_size();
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
  if (status_.ok() && source.data != target.data) {
    std::copy_n(source.data, call_.results[result].shape.byte_size(), target.data);
  }
  return target;
}

Argument LapackCall::Unused(int result) {
  Require(result < std::ssize(call_.results), StrCat("result ", result, " is missing"));
  if (status_.ok()) {
    const ArrayView& array = call_.results[result];
    std::fill_n(static_cast<std::byte*>(array.data), array.shape.byte_size(), std::byte{0});
  }
  return Scratch(1);
}

Argument LapackCall::Scratch(int64_t count, Type type) {
  Argument array(Argument::kArray, type.value_or(type_));
  if (!status_.ok()) return array;
  absl::StatusOr<Literal> memory =
      Literal::Create(Shape(array.type, {std::max<int64_t>(count, 1)}));
  status_ = memory.status();
  if (memory.ok()) array.data = scratch_.emplace_back(*std::move(memory)).mutable_bytes().data();
  return array;
}

void LapackCall::SizeWorkspaces(void* function, std::vector<Argument>& arguments) {
  std::vector<Argument*> workspaces;
  for (Argument& argument : arguments) {
    if (argument.kind != Argument::kWorkspace) continue;
    argument.data = Scratch(1, argument.type).data;
    argument.integer = -1;
    workspaces.push_back(&argument);
  }
  if (workspaces.empty() || !status_.ok()) return;
  CallFortran(function, arguments, 0);
  for (Argument* workspace : workspaces) {
    workspace->integer = AnsweredLength(*workspace);
    Require(workspace->integer > 0 && workspace->integer <= kLargestInteger,
            "the workspace is too large for LAPACK's 32-bit integers");
    workspace->data = Scratch(workspace->integer, workspace->type).data;
  }
}

absl::Status LapackCall::Run(std::vector<Argument> arguments, const Hooks& hooks) {
  const int64_t count = Shape(type_, batch_).element_count();
  if (!status_.ok() || count == 0) return status_;
  HILO_ASSIGN_OR_RETURN(void* const function, FindRoutine(routine_));
  SizeWorkspaces(function, arguments);
  for (int64_t batch = 0; status_.ok() && batch < count; ++batch) {
    if (hooks.before && !hooks.before(batch)) continue;
    CallFortran(function, arguments, batch);
    if (hooks.after) hooks.after(batch);
  }
  return status_;
}

}  // namespace hilo
