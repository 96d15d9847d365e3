#include "codegen/cpu/matmul_blocking.h"

#include <algorithm>
#include <numeric>

#include "codegen/cpu/prefetch.h"

namespace hilo {
namespace {

// Where a comment names no measurement, the constant is an estimate.

constexpr int64_t kEnoughTasks = 16;
constexpr int64_t kLeastTaskWork = 1 << 18;  // In multiply-adds.
// Packing a slice of the columns takes about as long as multiplying 8 rows by it.
constexpr int64_t kLeastRowsForOnePacking = 96;
constexpr int64_t kLeastRowsOfTask = 24;
// Up to this many tiles read the columns where they lie, since a copy would not pay.
constexpr int64_t kMostTilesWithoutPacking = 4;
// Steps this close together are read as well where they lie as from a packed panel.
constexpr int64_t kWidestUnpackedStepBytes = 256;
// Steps that lie a multiple of this apart crowd into a few sets of the caches.
constexpr int64_t kConflictingStepBytes = 2048;
constexpr int64_t kMostRowsOfBlock = 192;
// The rows are read again for each strip, so a narrower one waits for them.
constexpr int64_t kNarrowestStripBytes = 256;
// What a stream reads of each row of the matrix. On two cores of a Zen 5, 1 KiB was 5 to 8% slower
// than half of a whole row. A narrower strip leaves tasks for more cores.
constexpr int64_t kNarrowestStreamBytes = 2048;
// The rows of the matrix that a stream reads side by side. From 8 to 64 were level for one row of
// the tile. With more, the sums cost more to put down and take up again after each slice.
constexpr int64_t kStreamDepth = 16;
constexpr int64_t kStreamDepthOfTallTile = 32;
constexpr int64_t kLeastRowsOfTallTile = 4;
// Reading the columns takes about as long as multiplying this many rows by them.
constexpr int64_t kRowsForReadingColumns = 4;

// On a Zen 5, mirroring gained 28% at 1,024 columns and 256 steps, and 73% at 512 columns and 2,048
// steps. It lost 10% at 128 columns and 256 steps. With more strips, less is computed.
constexpr int64_t kLeastStepsToMirror = 192;
constexpr int64_t kLeastColumnsToMirror = 192;
constexpr int64_t kEnoughMirroredStrips = 8;

constexpr double kCyclesToTranspose = 0.6;  // These two are for one element.
constexpr double kCyclesToGather = 1.5;
constexpr double kClearGain = 1.1;

// The length of a run of `loops` of at most `limit` positions. It is whole inner loops and an even
// part of the next, so that it needs no division. For the loops {3, 3, 128} and a limit of 512,
// that is 3 * 128. If no such run comes near the limit, the positions are shared out evenly, in
// multiples of `unit`.
int64_t ChooseRun(const Int64s& loops, int64_t limit, int64_t unit) {
  const int64_t all = Product(loops);
  if (all <= limit) return all;
  int64_t run = 1;
  auto loop = loops.rbegin();
  for (; run * *loop <= limit; ++loop) run *= *loop;
  run *= LargestDivisor(*loop, limit / run);
  // An uneven run costs a single loop little, and a nest a division at each step.
  const int64_t least = loops.size() == 1 ? limit / 2 : limit / 8;
  return run >= least ? run : RoundUp(CeilDiv(all, CeilDiv(all, limit)), unit);
}

// Roughly, for one matmul of the batch.
double Cycles(const MatmulProblem& problem, const Target& target) {
  const int lanes = target.vector_bytes / problem.element_bytes;
  const MatmulOperand& rows = problem.rows;
  const int64_t transposed_for_each_step =
      (problem.columns.is_contiguous_across_k ? 0 : problem.n) +
      (rows.is_contiguous_along_k || rows.is_contiguous_across_k ? 0 : problem.m);
  const double multiplying = static_cast<double>(problem.m * CeilDiv(problem.n, lanes)) / 2;
  return static_cast<double>(problem.k) *
         (multiplying + kCyclesToTranspose * static_cast<double>(transposed_for_each_step));
}

int64_t MultipliesWithReading(const MatmulProblem& problem) {
  return Product({problem.batch, problem.m + kRowsForReadingColumns, problem.n, problem.k});
}

// Each step decides some fields of the blocking from those before it.
class BlockingChooser {
 public:
  BlockingChooser(const MatmulProblem& problem, const MatmulBlocking& given, const Target& target)
      : problem_(problem), target_(target), blocking_(given) {}

  MatmulBlocking Choose() && {
    blocking_.tile = ChooseTileShape(problem_.m, problem_.n, problem_.element_bytes, target_);
    blocking_.packs_columns = PacksColumns();
    blocking_.streams_columns =
        !blocking_.packs_columns && !ColumnsLieLikePanels() && !ColumnsFitL1();
    blocking_.mirrors = problem_.is_symmetric && !blocking_.streams_columns &&
                        !blocking_.is_transposed && problem_.k >= kLeastStepsToMirror &&
                        problem_.n >= kLeastColumnsToMirror;
    blocking_.row_packing = ChooseRowPacking();
    blocking_.depth = ChooseDepth();
    blocking_.block_rows = ChooseBlockRows();
    blocking_.task_rows = ChooseTaskRows();
    blocking_.panels = blocking_.streams_columns ? ChoosePanelsOfStream() : ChoosePanels();
    blocking_.most_merged_tasks = ChooseMostMergedTasks();
    return blocking_;
  }

 private:
  bool UsesDotProduct() const { return blocking_.steps_in_word > 1; }
  bool HasFewRows() const {
    return CeilDiv(problem_.m, blocking_.tile.rows) <= kMostTilesWithoutPacking;
  }
  bool ColumnsFitL1() const {
    return Product({problem_.k, problem_.n, problem_.columns.element_bytes}) <=
           target_.l1_bytes / 2;
  }
  bool ColumnsLieLikePanels() const {
    return problem_.n % blocking_.tile.columns() == 0 &&
           problem_.columns.step_bytes / problem_.columns.element_bytes * problem_.element_bytes <=
               kWidestUnpackedStepBytes;
  }
  int64_t PanelStepBytes() const { return blocking_.tile.columns() * problem_.element_bytes; }
  int64_t AllPanels() const { return CeilDiv(problem_.n, blocking_.tile.columns()); }
  int64_t RowTasks() const { return CeilDiv(problem_.m, blocking_.task_rows); }

  int64_t WantedTasks() const {
    const int64_t work = MultipliesWithReading(problem_);
    return std::clamp<int64_t>(work / kLeastTaskWork, 1, kEnoughTasks);
  }

  bool PacksColumns() const {
    const MatmulOperand& columns = problem_.columns;
    if (UsesDotProduct() || !columns.is_contiguous_across_k) return true;
    if (HasFewRows()) return false;
    return columns.needs_work || (!ColumnsLieLikePanels() && !ColumnsFitL1());
  }

  RowPacking ChooseRowPacking() const {
    const MatmulOperand& rows = problem_.rows;
    if (UsesDotProduct()) return RowPacking::kAlongK;
    if (problem_.m == 1) return RowPacking::kNone;
    const bool lies_across = !rows.is_contiguous_along_k && rows.is_contiguous_across_k;
    const RowPacking packing = lies_across ? RowPacking::kAcrossK : RowPacking::kAlongK;
    if (rows.needs_work) return packing;
    // Rows that fit the L1 cache are read equally well in any order.
    if (rows.is_contiguous_along_k || problem_.m <= blocking_.tile.rows ||
        Product({problem_.m, problem_.k, problem_.element_bytes}) <= target_.l1_bytes) {
      return RowPacking::kNone;
    }
    const bool is_read_well = lies_across && rows.step_bytes % kConflictingStepBytes != 0;
    return is_read_well ? RowPacking::kNone : packing;
  }

  int64_t ChooseDepth() const {
    const int64_t stream_depth =
        problem_.m < kLeastRowsOfTallTile ? kStreamDepth : kStreamDepthOfTallTile;
    const int steps = blocking_.steps_in_word;
    int64_t most = blocking_.streams_columns ? stream_depth : kLongestTileChain;
    // A tile's rows then take a cache line for each step.
    if (!problem_.rows.is_contiguous_along_k && !UsesDotProduct())
      most = std::min(most, target_.l1_bytes / 2 / kCacheLineBytes);
    // A dot-product instruction must find its steps in one run of the innermost loop.
    Int64s loops = problem_.k_loops;
    if (loops.back() % steps != 0) loops = {problem_.k};
    loops.back() = CeilDiv(loops.back(), steps);
    return ChooseRun(loops, most / steps, blocking_.tile.lanes) * steps;
  }

  int64_t ChooseBlockRows() const {
    const int64_t tile_rows = blocking_.tile.rows;
    const bool packs_across_memory =
        blocking_.row_packing != RowPacking::kNone && !problem_.rows.is_contiguous_along_k;
    if (!packs_across_memory && !blocking_.is_transposed) return tile_rows;
    // The rows are the lanes of vectors, on their way in or out.
    const int64_t unit = std::lcm(tile_rows, target_.vector_bytes / problem_.element_bytes);
    // A block that ends within a run of the rows would have to gather them.
    if (problem_.m_loops.size() > 1 && problem_.m_loops.back() % unit != 0 && packs_across_memory)
      return ChooseRun(problem_.m_loops, kMostRowsOfBlock, unit);
    return std::min(unit, problem_.m);
  }

  int64_t ChooseTaskRows() const {
    int64_t least = blocking_.packs_columns ? kLeastRowsForOnePacking : kLeastRowsOfTask;
    least = std::max(least, kLeastTaskWork / Product({problem_.n, problem_.k}));
    const int64_t tasks = blocking_.streams_columns ? 1 : std::max<int64_t>(problem_.m / least, 1);
    return RoundUp(CeilDiv(problem_.m, tasks), blocking_.block_rows);
  }

  // The widest strip that still gives enough tasks, but no narrower than `least_panels`.
  int64_t PanelsForEnoughTasks(int64_t least_panels) const {
    const int64_t other_tasks = problem_.batch * RowTasks();
    // A second task matters more than a wide strip.
    if (other_tasks == 1) least_panels = std::min(least_panels, CeilDiv(AllPanels(), 2));
    return std::max(AllPanels() / CeilDiv(WantedTasks(), other_tasks), least_panels);
  }

  // At most `most`. A last strip that is narrower than the others costs masks or more code.
  int64_t EvenPanels(int64_t most) const {
    most = std::clamp<int64_t>(most, 1, AllPanels());
    const int64_t even = LargestDivisor(AllPanels(), most);
    return 3 * even >= most ? even : CeilDiv(AllPanels(), CeilDiv(AllPanels(), most));
  }

  // A slice takes a quarter of the L2 cache, which also holds the next slice, the sums and the rows
  // that go by. On a Zen 5, three eighths and a half were up to 5% slower.
  int64_t ChoosePanels() const {
    const int64_t words = std::max(blocking_.slice_words(), blocking_.task_rows);
    const int64_t in_cache = target_.l2_bytes / 4 / (words * PanelStepBytes());
    const int64_t least = CeilDiv(kNarrowestStripBytes, PanelStepBytes());
    int64_t most = std::min(PanelsForEnoughTasks(least), in_cache);
    if (blocking_.mirrors)
      most = std::min(most, std::max(AllPanels() / kEnoughMirroredStrips, least));
    return EvenPanels(most);
  }

  // The sums of a stream stay in the L1 cache.
  int64_t ChoosePanelsOfStream() const {
    const int64_t in_cache = target_.l1_bytes / 2 / (blocking_.task_rows * PanelStepBytes());
    const int64_t least =
        CeilDiv(kNarrowestStreamBytes, blocking_.tile.columns() * problem_.columns.element_bytes);
    const int64_t wanted = std::min(PanelsForEnoughTasks(least), in_cache);
    // A stream has few tasks, so one that is left over would leave the other thread idle for long.
    for (int64_t panels = std::max<int64_t>(wanted, 1); panels <= in_cache; ++panels) {
      if (problem_.batch == 1 && AllPanels() % (2 * panels) == 0) return panels;
    }
    return EvenPanels(wanted);
  }

  int64_t ChooseMostMergedTasks() const {
    if (blocking_.depth >= problem_.k) return RowTasks();
    // The sums wait in the L2 cache for the next slice.
    const int64_t task_bytes = blocking_.task_rows * blocking_.panels * PanelStepBytes();
    const int64_t most = std::max<int64_t>(target_.l2_bytes * 3 / 8 / task_bytes, 1);
    return CeilDiv(RowTasks(), CeilDiv(RowTasks(), most));
  }

  const MatmulProblem& problem_;
  const Target& target_;
  MatmulBlocking blocking_;
};

}  // namespace

int64_t LargestDivisor(int64_t value, int64_t limit) {
  int64_t divisor = std::clamp<int64_t>(limit, 1, value);
  while (value % divisor != 0) --divisor;
  return divisor;
}

bool IsBetterTransposed(const MatmulProblem& problem, const MatmulProblem& transposed,
                        const Target& target) {
  const double gathering = kCyclesToGather * static_cast<double>(problem.m * problem.n);
  return (Cycles(transposed, target) + gathering) * kClearGain < Cycles(problem, target);
}

double LaunchCost(const MatmulProblem& problem, const Target& target) {
  return static_cast<double>(MultipliesWithReading(problem)) * problem.element_bytes /
         target.vector_bytes;
}

MatmulBlocking ChooseBlocking(const MatmulProblem& problem, const MatmulBlocking& given,
                              const Target& target) {
  return BlockingChooser(problem, given, target).Choose();
}

}  // namespace hilo
