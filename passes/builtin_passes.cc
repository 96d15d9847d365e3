// The table of the passes under passes/. docs/passes.md lists them, and a test holds the two
// together.
#include <utility>

#include "ir/dynamic/padder.h"
#include "ir/formats/text/other_releases.h"
#include "ir/host_transfers.h"
#include "ir/partitioning.h"
#include "ir/status.h"
#include "passes/async_selection.h"
#include "passes/expand/all_reduce_combiner.h"
#include "passes/expand/collectives.h"
#include "passes/expand/expand.h"
#include "passes/expand/float_extremes.h"
#include "passes/expand/layouts.h"
#include "passes/expand/linear_algebra.h"
#include "passes/expand/send_recv.h"
#include "passes/fusion/convolution_layouts.h"
#include "passes/fusion/convolution_phases.h"
#include "passes/fusion/fuse.h"
#include "passes/fusion/fuse_stages.h"
#include "passes/fusion/fusions_to_calls.h"
#include "passes/fusion/library_dots.h"
#include "passes/fusion/pack_weights.h"
#include "passes/fusion/pad_convolutions.h"
#include "passes/fusion/sink_masks.h"
#include "passes/fusion/split_dots.h"
#include "passes/fusion/split_reductions.h"
#include "passes/fusion/split_scatters.h"
#include "passes/loops/overlap_loops.h"
#include "passes/loops/sparse_sums.h"
#include "passes/loops/split_lanes.h"
#include "passes/loops/stacks.h"
#include "passes/memory/scheduler.h"
#include "passes/partition/partition.h"
#include "passes/partition/shardy_import.h"
#include "passes/read_back.h"
#include "passes/registry.h"
#include "passes/simplify/algebraic_simplifier.h"
#include "passes/simplify/code_motion.h"
#include "passes/simplify/conditional_simplifier.h"
#include "passes/simplify/constant_folding.h"
#include "passes/simplify/cse.h"
#include "passes/simplify/dce.h"
#include "passes/simplify/inliner.h"
#include "passes/simplify/lapack_transposes.h"
#include "passes/simplify/loop_unroller.h"
#include "passes/simplify/simplify.h"
#include "passes/simplify/transpose_folding.h"
#include "passes/simplify/tuple_simplifier.h"
#include "passes/simplify/while_simplifier.h"

namespace hilo {
namespace {

using Strings = std::vector<std::string>;

// An option that is a member of the struct that a pass takes, and has that member's default.
template <typename Options>
struct Field {
  template <typename T>
  Field(std::string name, T Options::* member, std::string summary)
      : option{name, Options().*member, std::move(summary)},
        store([name, member](const PassOptions& from, Options& to) {
          to.*member = from.Get<T>(name);
        }) {}

  PassOption option;
  std::function<void(const PassOptions&, Options&)> store;
};

template <typename Options>
PassDefinition WithOptions(std::string name, std::string summary,
                           absl::StatusOr<bool> (*run)(Module&, const Options&),
                           std::type_identity_t<std::vector<Field<Options>>> fields) {
  PassDefinition definition = {std::move(name), std::move(summary)};
  for (const Field<Options>& field : fields) definition.options.push_back(field.option);
  definition.configure = [run, fields](const PassOptions& given) -> absl::StatusOr<Pass> {
    Options options;
    for (const Field<Options>& field : fields) field.store(given, options);
    return Pass([run, options](Module& module) { return run(module, options); });
  };
  return definition;
}

absl::StatusOr<Pass> ConfigureAsyncWrapper(const PassOptions& options) {
  AsyncSelection selection = {.targets = options.Get<std::string>("targets")};
  for (const std::string& name : options.Get<Strings>("opcodes")) {
    const std::optional<Opcode> opcode = ParseOpcode(name);
    if (!opcode) return InvalidArgument(UnknownOpcodeMessage(name));
    selection.opcodes.push_back(*opcode);
  }
  HILO_ASSIGN_OR_RETURN(InstructionPredicate should_wrap, SelectForAsync(selection));
  return Pass([should_wrap](Module& module) { return WrapAsync(module, should_wrap); });
}

absl::StatusOr<Pass> ConfigureCollectiveExpander(const PassOptions& options) {
  const int64_t replicas = options.Get<int64_t>("num-replicas");
  return Pass([replicas](Module& module) { return ExpandCollectives(module, replicas); });
}

absl::StatusOr<bool> RunPartitioner(Module& module, const PartitionOptions& options) {
  const bool changes = NeedsPartitioning(module);
  HILO_RETURN_IF_ERROR(Partition(module, options).status());
  return changes;
}

absl::Status FillSimplify(const PassOptions&, PassManager& passes) {
  AddSimplificationPasses(passes);
  return absl::OkStatus();
}

std::vector<PassDefinition> Table() {
  // clang-format off
  return {
    {.name = "async-wrapper",
     .summary = "Wraps instructions in async pairs: by default, collectives and matmuls",
     .options = {{"opcodes", Strings(), "The opcodes to wrap"},
                 {"targets", std::string(), "Wraps only the custom calls whose whole target matches this regex"}},
     .configure = ConfigureAsyncWrapper},
    {"read-back-updates", "Copies out what a loop has just updated, for the checkers", ReadBackUpdates},

    // passes/partition
    {"shardy-import", "Turns the Shardy attributes of jaxlib's conversion into HLO shardings", partition::ImportShardy},
    {"sharding-propagation", "Gives every instruction a sharding", PropagateShardings},
    WithOptions("spmd-partitioner", "Makes the program of one partition from the whole one", RunPartitioner,
      {{"fast-math", &PartitionOptions::fast_math, "Sends partial sums of bf16 and f16 in that type"}}),

    // passes/simplify
    {.name = "simplify", .summary = "Runs the simplifying passes to a fixed point",
     .fill = FillSimplify},
    {"algsimp", "Applies algebraic identities that change no value", SimplifyAlgebra},
    WithOptions("call-inliner", "Replaces calls by what they call", InlineCalls,
      {{"fusions", &InlineOptions::fusions, "Dissolves fusions too"},
       {"most-instructions", &InlineOptions::most_instructions, "Refuses to make more than this many"}}),
    WithOptions("constant-folding", "Computes what depends on constants alone", FoldConstants,
      {{"most-elements", &FoldingOptions::most_elements, "The size of the largest result"}}),
    {"cse", "Merges instructions that compute the same value", EliminateCommonSubexpressions},
    {"dce", "Removes dead instructions and computations", EliminateDeadCode},
    {"simplify-conditional", "Inlines known branches, and turns cheap conditionals into selects", SimplifyConditionals},
    WithOptions("simplify-while-loops", "Flattens carries, and drops dead, unchanged and repeated ones", SimplifyLoops,
      {{"remove-trivial", &SimplifyLoopsOptions::remove_trivial, "Dissolves the loops that run never or once"}}),
    {"lapack-transpose-folding", "Folds transposes into the flags of LAPACK calls", FoldLapackTransposes},
    {"transpose-folding", "Folds transposes into dots and convolutions", FoldTransposes},
    {"tuple-simplifier", "Removes tuples that are packed only to be unpacked", SimplifyTuples},
    {"while-loop-constant-sinking", "Copies constant carries into the loop", SinkConstantsIntoLoops},
    {"while-loop-invariant-code-motion", "Computes before a loop what no trip changes", HoistLoopInvariants},
    {"while-loop-trip-count-annotator", "Records known trip counts in backend_config", AnnotateTripCounts},
    WithOptions("while-loop-unroller", "Unrolls short loops with pointwise bodies", UnrollLoops,
      {{"most-trips", &UnrollOptions::most_trips, "The longest loop to unroll"},
       {"most-instructions", &UnrollOptions::most_instructions, "The most that one loop may become"}}),

    // passes/loops
    {"overlap-loops", "Wraps light loops that do not depend on each other in async pairs", OverlapLoops},
    {"recompute-stacks", "Computes again what a scan would store for its gradient, if that is cheap", RecomputeCheapStacks},
    {"sparse-sums", "Adds an array that is nearly all zeros in place, inside loops", AddSparseTermsInPlace},
    WithOptions("split-lanes", "Divides a loop with independent lanes into chunks, for threads", SplitLanes,
      {{"lanes", &SplitLanesOptions::lanes, "The lanes of a chunk; 0 lets the pass choose"},
       {"place", &SplitLanesOptions::place, "With lanes: their dimension is unchanged, first or last"}}),

    // passes/expand. The single expanders come from ExpansionPasses.
    {"drop-layouts", "Spells out bitcasts and custom calls' layouts, then drops all layouts", DropLayouts},
    {"expand", "Runs every expander, on a module without layouts", ExpandToPrimitives},
    // These four are large-matrix-expander in parts, and expand small matrices too.
    {"cholesky-expander", "Expands cholesky to a loop", ExpandCholesky},
    {"triangular-solve-expander", "Expands triangular-solve to a loop", ExpandTriangularSolve},
    {"qr-expander", "Expands the QR custom calls to loops", ExpandQr},
    {"lu-expander", "Expands the LU custom call to a loop", ExpandLu},
    {"opt-barrier-expander", "Removes opt-barriers", RemoveOptimizationBarriers},
    WithOptions("all-reduce-combiner", "Combines independent all-reduces", CombineAllReduces,
      {{"max-bytes", &AllReduceCombinerOptions::max_bytes, "The size of the largest combined all-reduce"}}),
    {"float-extremes", "Reduces the minimum and the maximum of floats across ranks as integers", ReduceFloatExtremesAsIntegers},
    {"join-send-recv", "Joins each send between devices and its recv into a collective-permute", JoinSendsAndRecvs},
    WithOptions("dynamic-padder", "Pads bounded dynamic shapes to their bounds, and masks the padding", PadDynamicShapes,
      {{"append-sizes", &PadderOptions::append_sizes, "Gives the sizes of a dynamic result as further results"}}),
    {"host-transfer-expander", "Turns infeed, outfeed and transfers with the host into custom calls", LowerHostTransfers},
    {.name = "collective-expander", .summary = "Brings collectives to the forms that the runtime exchanges",
     .options = {{"num-replicas", int64_t{0}, "0 takes the module's replica_count"}},
     .configure = ConfigureCollectiveExpander},

    // passes/fusion
    WithOptions("fusion", "Groups primitives into kernels", Fuse,
      {{"dot-epilogues", &FusionOptions::dot_epilogues, "Lets work follow a large dot in its kernel"}}),
    WithOptions("fuse-stages", "Fuses attention and other sums over all pairs, so that no pair is stored", FuseStages,
      {{"column-matmuls", &FuseStagesOptions::column_matmuls, "Lets a kernel also sum across its rows"},
       {"least-elements", &FuseStagesOptions::least_elements, "Fewer pairs than this stay as they are"}}),
    {"sink-masks", "Makes a large mask inside the loop that reads it, so that it need not be stored", SinkMasksIntoLoops},
    {"fusions-to-calls", "Turns each fusion into a call", TurnFusionsIntoCalls},
    {"channels-last", "Transposes a convolution whose pixels come last", PutChannelsLast},
    {"pack-weights", "Lays out constant and loop-invariant weights of a dot once", PackWeights},
    {"split-dots", "Splits a dot with a long sum and a small result into a batch", SplitDots},
    WithOptions("split-convolution-phases", "Splits a convolution with a dilated input into plain ones", SplitConvolutionPhases,
      {{"least-work", &ConvolutionPhaseOptions::least_work, "One with fewer multiply-adds stays"}}),
    WithOptions("split-scatters", "Splits a scatter with many updates of each place into a batch", SplitScatters,
      {{"least-part", &SplitScattersOptions::least_part, "The fewest updated elements in a part"}}),
    {"isolate-library-dots", "Keeps fusion away from the dots that a GPU's library should do", IsolateLibraryDots},
    {"pad-convolutions", "Pads and dilates the input of a convolution beforehand", PadConvolutions},
    WithOptions("split-reductions", "Splits a reduce with few results into two stages", SplitReductions,
      {{"enough-rows", &SplitReductionsOptions::enough_rows, "A row reduce with this many results stays"},
       {"enough-columns", &SplitReductionsOptions::enough_columns, "A column reduce with this many results stays"}}),

    // passes/memory
    {"hlo-memory-scheduler", "Orders instructions for low peak memory",
     [](Module& module) { return Schedule(module, {.hide_latency = false}); }},
    WithOptions("latency-hiding-scheduler", "Orders for low memory, then moves async starts early and dones late", Schedule,
      {{"extra-bytes", &ScheduleOptions::extra_bytes, "What overlap may add to the peak"},
       {"extra-percent", &ScheduleOptions::extra_percent, "The same as a share of the peak; the larger counts"},
       {"max-in-flight", &ScheduleOptions::max_in_flight, "No start moves early while this many are open"}}),
  };
  // clang-format on
}

}  // namespace

PassRegistry PassRegistry::Builtin() {
  PassRegistry registry;
  const auto add = [&](PassDefinition definition) {
    const absl::Status status = registry.Register(std::move(definition));
    HILO_CHECK(status.ok(), status.message());
  };
  for (PassDefinition& definition : Table()) add(std::move(definition));
  for (const auto& [name, summary, run] : ExpansionPasses()) {
    if (!registry.Find(name)) add({std::string(name), std::string(summary), run});
  }
  return registry;
}

}  // namespace hilo
