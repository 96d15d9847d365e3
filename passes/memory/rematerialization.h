// Makes a module fit a memory limit by computing values again instead of keeping them.
#ifndef HILO_PASSES_MEMORY_REMATERIALIZATION_H_
#define HILO_PASSES_MEMORY_REMATERIALIZATION_H_

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// The bytes that a run of a scheduled module takes on one device, arguments and results included.
using MemoryMeasure = std::function<absl::StatusOr<int64_t>(const Module&)>;

// Takes a module that is fused and scheduled, and leaves one. It repeats whole fusions, which share
// the body and so the kernel and the bits of the first run. It repeats none that has a side effect
// or updates an operand in place, and nothing that is no fusion.
//
// It changes nothing if the module fits already, or if it finds no way to make it fit.
absl::StatusOr<bool> Rematerialize(Module& module, int64_t memory_limit,
                                   const MemoryMeasure& measure);

// What the pass saved and what that cost, as a sentence, or empty if it changed nothing. The note
// is a frontend attribute of the module, so an executable keeps it when it is saved.
std::string RematerializationNote(const Module& module);
void SetRematerializationNote(Module& module, std::string note);

}  // namespace hilo

#endif  // HILO_PASSES_MEMORY_REMATERIALIZATION_H_
