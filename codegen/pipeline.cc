// The passes between a user's module and its kernels, from top to bottom.
#include "codegen/checks/read_back.h"
#include "codegen/gpu/library_matmul.h"
#include "codegen/stages.h"
#include "ir/fusion.h"
#include "ir/status.h"
#include "passes/async_wrapper.h"
#include "passes/expand/all_reduce_combiner.h"
#include "passes/expand/collectives.h"
#include "passes/expand/expand.h"
#include "passes/expand/layouts.h"
#include "passes/expand/random_numbers.h"
#include "passes/expand/send_recv.h"
#include "passes/fusion/convolution_layouts.h"
#include "passes/fusion/convolution_phases.h"
#include "passes/fusion/fuse.h"
#include "passes/fusion/fusions_to_calls.h"
#include "passes/fusion/pack_weights.h"
#include "passes/fusion/pad_convolutions.h"
#include "passes/fusion/split_reductions.h"
#include "passes/fusion/split_scatters.h"
#include "passes/memory/scheduler.h"
#include "passes/simplify/code_motion.h"
#include "passes/simplify/dce.h"
#include "passes/simplify/inliner.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/tuple_simplifier.h"

namespace hilo {
namespace {

// A GPU wants a block for each multiprocessor, and a thread for each of its lanes.
constexpr SplitReductionsOptions kGpuSplit = {.enough_rows = 128,
                                              .enough_columns = 1 << 13,
                                              .row_steps = 512,
                                              .column_steps = 32,
                                              .most_row_parts = 1 << 11,
                                              .most_column_parts = 1 << 16,
                                              .shortest_row = 1 << 15,
                                              .shortest_run = 128};

// A combined all-reduce waits for its last operand, so it should be no larger than it takes to make
// latency small: at 100 Gbit/s this is 80 microseconds. The links between GPUs are far faster.
constexpr AllReduceCombinerOptions kCpuBuckets = {.max_bytes = 1 << 20};

// A pass with its options bound.
template <typename Options, typename Given = Options>
Pass With(absl::StatusOr<bool> (*pass)(Module&, const Options&), Given options = {}) {
  return [pass, options](Module& module) { return pass(module, options); };
}

bool IsTiledMatmul(const Instruction& instruction) {
  return instruction.is(Opcode::kFusion) &&
         AnalyzeFusion(instruction).kind == FusionKind::kContraction;
}

}  // namespace

absl::Status AddPlatformPasses(PassManager& passes, const CompileOptions& options) {
  if (options.platform == Platform::kInterpreter)
    return absl::OkStatus();  // It runs the module as written.
  const bool is_gpu = IsGpu(options.platform);
  const bool optimize = options.run_hlo_passes;

  passes.Add("drop-layouts", DropLayouts);
  passes.Add("rng-expander", ExpandRng);  // Draws in the order of the module as written.
  passes.Add("dce", EliminateDeadCode);
  passes.Add("call-inliner", With(InlineCalls, InlineOptions{.fusions = optimize}));
  passes.Add("join-send-recv", JoinSendsAndRecvs);
  passes.Add("collective-expander",
             [options](Module& module) { return ExpandCollectives(module, options.num_replicas); });
  passes.Add("expand", With(ExpandToPrimitives, ExpandOptions{.fft_as_custom_call = !is_gpu}));

  if (optimize) {
    AddSimplificationPasses(passes, {.keep_loops = options.KeepsLoops()});
    passes.Add("all-reduce-combiner",
               With(CombineAllReduces, is_gpu ? AllReduceCombinerOptions() : kCpuBuckets));
  }
  passes.Add("opt-barrier-expander", RemoveOptimizationBarriers);
  // No kernel reaches across a call, so a fusion that was given keeps its bounds.
  if (!optimize) passes.Add("fusions-to-calls", TurnFusionsIntoCalls);

  if (optimize) passes.Add("split-convolution-phases", With(SplitConvolutionPhases));
  if (optimize && !is_gpu) {
    passes.Add("channels-last", PutChannelsLast);
    passes.Add("pack-weights", PackWeights);
    // Weights that were packed before an inner loop may be unchanged in an outer one too.
    if (!options.KeepsLoops()) passes.Add("while-loop-invariant-code-motion", HoistLoopInvariants);
    passes.Add("split-scatters", With(SplitScatters));
  }
  passes.Add("split-reductions",
             With(SplitReductions, is_gpu ? kGpuSplit : SplitReductionsOptions()));
  if (!is_gpu) passes.Add("pad-convolutions", PadConvolutions);
  if (is_gpu && optimize) passes.Add("isolate-library-dots", IsolateLibraryDots);
  passes.Add("tuple-simplifier", SimplifyTuples);
  passes.Add("dce", EliminateDeadCode);
  passes.Add("fusion", With(Fuse, FusionOptions{.dot_epilogues = !is_gpu}));
  if (is_gpu && optimize) passes.Add("opt-barrier-expander", RemoveOptimizationBarriers);
  if (!optimize) passes.Add("call-inliner", With(InlineCalls));
  if (options.float_check || options.checksums) passes.Add("read-back-updates", ReadBackUpdates);

  // On a CPU one matmul fills every core, so only communication is worth overlapping.
  passes.Add("async-wrapper", [is_gpu](Module& module) {
    return WrapAsync(module, [is_gpu](const Instruction& instruction) {
      return IsCollective(instruction.opcode()) || (is_gpu && IsTiledMatmul(instruction));
    });
  });
  passes.Add("latency-hiding-scheduler", With(Schedule));
  return absl::OkStatus();
}

}  // namespace hilo
