#include "tests/passes/memory/planned.h"

#include <string>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "passes/memory/buffer_checker.h"
#include "passes/memory/scheduler.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

int64_t CountCopies(const BufferAssignment& assignment, int least_depth) {
  int64_t count = 0;
  int depth = 0;
  for (const BufferAssignment::PointSlices& step : assignment.steps) {
    for (const BufferAssignment::Copy& copy : step.copies) {
      count += depth >= least_depth && copy.source.size == kArrayBytes;
    }
    if (step.point.is(Opcode::kWhile)) depth += step.point.kind == Point::Kind::kEnter ? 1 : -1;
  }
  return count;
}

}  // namespace

std::unique_ptr<Module> Sketch(std::string_view text) {
  std::string full;
  for (absl::string_view written : absl::StrSplit(ToAbsl(text), '\n')) {
    std::string line =
        absl::StrReplaceAll(written, {{"A", "f32[256]"}, {" I ", " s32[] "}, {"(I,", "(s32[],"}});
    if (absl::StrReplaceAll({{" update(", " run("}}, &line) > 0) {
      line += ", output_to_operand_aliasing={{}: (0, {})}";
    }
    if (absl::StrReplaceAll({{" run(", " custom-call("}}, &line) > 0) {
      line += ", custom_call_target=\"kernel\"";
    }
    StrAppend(full, line, "\n");
  }
  return ParseOrDie(full);
}

int64_t Planned::Copies() const { return CountCopies(assignment, 0); }
int64_t Planned::CopiesPerTrip() const { return CountCopies(assignment, 1); }

BufferAssignment::PointSlices& Planned::StepOf(std::string_view instruction) {
  for (BufferAssignment::PointSlices& step : assignment.steps) {
    if (step.point.instruction && step.point.instruction->name() == instruction) return step;
  }
  HILO_UNREACHABLE("no step has ", instruction);
}

Planned Plan(std::unique_ptr<Module> module, const BufferOptions& options) {
  if (!module->header().is_scheduled) EXPECT_OK(Schedule(*module));
  absl::StatusOr<BufferAssignment> assignment = AssignBuffers(*module, options);
  HILO_CHECK(assignment.ok(), assignment.status());
  EXPECT_OK(CheckBufferAssignment(*module, *assignment, options));
  return {std::move(module), *std::move(assignment)};
}

}  // namespace hilo
