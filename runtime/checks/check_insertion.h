// The pass over commands that adds the checks. It knows a command only by its uses.
#ifndef HILO_RUNTIME_CHECKS_CHECK_INSERTION_H_
#define HILO_RUNTIME_CHECKS_CHECK_INSERTION_H_

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "runtime/commands/program.h"

namespace hilo {

// Where the pass gets its kernels.
class CheckKernels {
 public:
  virtual ~CheckKernels() = default;
  virtual Launch Check(const CheckSite& site) = 0;  // For a CheckCommand.
  // One kernel for two sites of one buffer. The checksum's record follows the float check's.
  virtual bool CanCheckBoth(const Shape& shape) const = 0;
  virtual Launch CheckBoth(const CheckSite& float_check, const CheckSite& checksum) = 0;
  virtual Launch CountTrip() = 0;  // Adds 1 to its one buffer, an s64.
};

struct CheckOptions {
  // Commands that copy out the slice that another has just updated in its largest array, and that
  // other, by name. The copy is checked as the update's output. Checking the whole array would take
  // a loop quadratic time.
  absl::flat_hash_map<std::string, std::string> read_backs;
  // Bounds the entries of all checksums in loops. The runs beyond are folded; see check_site.h.
  int64_t checksum_bytes = 64 << 20;
};

// Adds the checks that program.options ask for, with their sites and the log's allocation: of each
// command's inputs before it and its outputs after it, and never of scratch. Enters loops, branches
// and async bodies.
//
// No buffer is read twice. An input that has not been written since its last check shares that
// check's record, and one that a loop never writes is checked before the loop. So is a large one
// that only its own command writes: after the first trip it is that command's last output.
// So is an array that the loop writes only in slices that are read back.
absl::Status InsertChecks(Program& program, CheckKernels& kernels,
                          const CheckOptions& options = {});

}  // namespace hilo

#endif  // HILO_RUNTIME_CHECKS_CHECK_INSERTION_H_
