// What a host may ask of a compile beyond the program. All that Hilo cannot honour is refused.
#ifndef HILO_TOOLS_PJRT_COMPILE_OPTIONS_H_
#define HILO_TOOLS_PJRT_COMPILE_OPTIONS_H_

#include <string_view>

#include "absl/status/status.h"
#include "ir/module.h"

namespace hilo::pjrt {

// `options` is a CompileOptionsProto. Refuses several devices, and each of JAX's compiler_options.
absl::Status CheckCompileOptions(std::string_view options);

// Refuses a layout other than row-major that a program from JAX asks for: of an argument, of a
// result, or by with_layout_constraint.
absl::Status CheckLayouts(const Module& module);

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_COMPILE_OPTIONS_H_
