// Opcodes, and what their rows in opcodes.def say of them.
#ifndef HILO_IR_OPCODE_H_
#define HILO_IR_OPCODE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace hilo {

enum class Opcode : uint8_t {
#define HILO_OPCODE(key, ...) k##key,
#include "ir/opcodes.def"
};

std::span<const Opcode> AllOpcodes();
std::string_view Name(Opcode opcode);  // "get-tuple-element"
std::optional<Opcode> ParseOpcode(std::string_view name);

std::optional<int> Arity(Opcode opcode);  // Nothing if it varies.

// Each element of the result depends on that same element of each operand.
bool IsElementwise(Opcode opcode);
bool IsCommutative(Opcode opcode);
// Elementwise, and many times the cost of an add.
bool IsExpensive(Opcode opcode);
// call, conditional and while: their computations run as sequences of commands.
bool IsControlFlow(Opcode opcode);
// Its computations become the inside of a kernel, as a fusion's, a reducer or a comparator does.
bool CallsKernelComputations(Opcode opcode);
bool IsCollective(Opcode opcode);  // True of all-reduce-start, but not of all-reduce-done.
// The two ends of an async pair: async-start, and the older forms such as copy-start.
bool IsAsyncStart(Opcode opcode);
bool IsAsyncDone(Opcode opcode);
// Instruction::HasSideEffect also looks at attributes.
bool AlwaysHasSideEffect(Opcode opcode);

}  // namespace hilo

#endif  // HILO_IR_OPCODE_H_
