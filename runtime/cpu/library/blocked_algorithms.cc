#include "runtime/cpu/library/blocked_algorithms.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "ir/shape.h"

namespace hilo {
namespace {

// Blocks start at multiples of this, which suits the tiles of all of OpenBLAS's kernels.
constexpr int64_t kBlockUnit = 16;

// `whole`, cut into pieces of `width`. The last may be narrower.
struct Pieces {
  IndexRange whole;
  int64_t width;

  int64_t count() const { return CeilDiv(whole.size(), width); }
  IndexRange operator[](int64_t i) const {
    const int64_t begin = whole.begin + i * width;
    return {begin, std::min(begin + width, whole.end)};
  }
};

// A width that cuts `size` into about `count` pieces.
int64_t WidthFor(int64_t size, int64_t count, int64_t least, int64_t most) {
  return std::clamp(RoundUp(size / count, kBlockUnit), least, most);
}

// One thread factors a panel, which favours narrow ones. Its width is also the number of terms in
// the products that update the rest, which favours wide ones. Measured on two cores, up to 2048
// columns.
int64_t PanelWidth(int64_t order) { return WidthFor(order, 16, 32, 192); }
int64_t ReflectorPanelWidth(int64_t count) { return WidthFor(count, 32, 16, 64); }

// The columns that one task updates. Each task has OpenBLAS copy the panel again.
Pieces ColumnTasks(IndexRange columns) { return {columns, WidthFor(columns.size(), 8, 64, 256)}; }

// Factors the first `order` of `columns` columns from left to right. A step applies one factored
// panel to all columns on its right. The task that updates the next panel goes on to factor it,
// while the other tasks update the rest:
//
//   | done | panel | next | task 1 | task 2 | ...
//
// It stops when `factor` returns false.
void FactorByPanels(const TaskTeam& team, const Pieces& panels, int64_t columns,
                    absl::FunctionRef<bool(IndexRange panel)> factor,
                    absl::FunctionRef<void(IndexRange panel, IndexRange columns)> update) {
  bool succeeded = panels.count() > 0 && factor(panels[0]);
  for (int64_t i = 0; succeeded && i < panels.count(); ++i) {
    const bool has_next = i + 1 < panels.count();
    const Pieces rest = ColumnTasks({panels[has_next ? i + 1 : i].end, columns});
    team.Run(1 + rest.count(), [&](int64_t task, int) {
      if (task > 0) return update(panels[i], rest[task - 1]);
      if (!has_next) return;
      update(panels[i], panels[i + 1]);
      succeeded = factor(panels[i + 1]);
    });
  }
}

// Halves the triangle, which leaves most of the work to gemm, the fastest of OpenBLAS's routines.
void SolveByHalves(const Blas& blas, TriangleUse use, MatrixView a, MatrixView b) {
  constexpr int64_t kLargestLeaf = 64;  // From 32 to 128 measure the same.
  const bool is_left = use.side == 'L';
  if (a.rows <= kLargestLeaf || blas.IsOneSystem(use, b)) return blas.SolveTriangle(use, a, b);
  const IndexRange front = {0, RoundUp(a.rows / 2, kBlockUnit)};
  const IndexRange back = {front.end, a.rows};
  const bool acts_as_lower = (use.triangle == 'L') == (use.transpose == 'N');
  const IndexRange first = acts_as_lower == is_left ? front : back;
  const IndexRange second = acts_as_lower == is_left ? back : front;
  const MatrixView corner = use.triangle == 'L' ? a.Block(back, front) : a.Block(front, back);
  const MatrixView known = is_left ? b.Rows(first) : b.Columns(first);
  const MatrixView unknown = is_left ? b.Rows(second) : b.Columns(second);

  SolveByHalves(blas, use, a.Block(first, first), known);
  if (is_left) {
    blas.Multiply(-1, use.transpose, corner, 'N', known, 1, unknown);
  } else {
    blas.Multiply(-1, 'N', known, use.transpose, corner, 1, unknown);
  }
  SolveByHalves(blas, use, a.Block(second, second), unknown);
}

}  // namespace

void BlockedTriangularSolve(const Blas& blas, const TaskTeam& team, TriangleUse use, MatrixView a,
                            MatrixView b) {
  const bool is_left = use.side == 'L';
  const Pieces systems = ColumnTasks({0, is_left ? b.columns : b.rows});
  team.Run(systems.count(), [&](int64_t task, int) {
    SolveByHalves(blas, use, a, is_left ? b.Columns(systems[task]) : b.Rows(systems[task]));
  });
}

// The upper form is the lower one with rows and columns exchanged.
int32_t BlockedCholesky(const Blas& blas, const TaskTeam& team, char triangle, MatrixView a) {
  const int64_t n = a.rows;
  const bool is_lower = triangle == 'L';
  const auto block = [&](IndexRange rows, IndexRange columns) {
    return is_lower ? a.Block(rows, columns) : a.Block(columns, rows);
  };
  int32_t info = 0;
  const auto factor = [&](IndexRange panel) {
    const MatrixView diagonal = a.Block(panel, panel);
    if (const int32_t failed_column = blas.Cholesky(triangle, diagonal)) {
      info = static_cast<int32_t>(panel.begin + failed_column);
      return false;
    }
    SolveByHalves(blas, {.side = is_lower ? 'R' : 'L', .triangle = triangle, .transpose = 'C'},
                  diagonal, block({panel.end, n}, panel));
    return true;
  };
  const auto update = [&](IndexRange panel, IndexRange columns) {
    const IndexRange below = {columns.end, n};
    const MatrixView beside = block(columns, panel);
    blas.SubtractSquare(triangle, beside, a.Block(columns, columns));
    if (is_lower) {
      blas.Multiply(-1, 'N', block(below, panel), 'C', beside, 1, block(below, columns));
    } else {
      blas.Multiply(-1, 'C', beside, 'N', block(below, panel), 1, block(below, columns));
    }
  };
  FactorByPanels(team, {{0, n}, PanelWidth(n)}, n, factor, update);
  return info;
}

int32_t BlockedLu(const Blas& blas, const TaskTeam& team, MatrixView a, int32_t* pivots) {
  const int64_t order = std::min(a.rows, a.columns);
  const Pieces panels = {{0, order}, PanelWidth(order)};
  int32_t info = 0;
  const auto factor = [&](IndexRange panel) {
    const auto offset = static_cast<int32_t>(panel.begin);
    const int32_t zero_pivot = blas.Lu(a.Columns(panel).RowsFrom(offset), pivots + offset);
    if (info == 0 && zero_pivot > 0) info = offset + zero_pivot;
    for (int64_t i = panel.begin; i < panel.end; ++i) pivots[i] += offset;
    return true;
  };
  const auto update = [&](IndexRange panel, IndexRange columns) {
    const IndexRange below = {panel.end, a.rows};
    const MatrixView u = a.Block(panel, columns);
    blas.SwapRows(a.Columns(columns), panel, pivots);
    SolveByHalves(blas, {.diagonal = 'U'}, a.Block(panel, panel), u);
    blas.Multiply(-1, 'N', a.Block(below, panel), 'N', u, 1, a.Block(below, columns));
  };
  FactorByPanels(team, panels, a.columns, factor, update);
  // The rows of L have yet to follow the exchanges of later panels.
  team.Run(panels.count() - 1, [&](int64_t i, int) {
    blas.SwapRows(a.Columns(panels[i]), {panels[i].end, order}, pivots);
  });
  return info;
}

int64_t BlockReflectors::Sizes::ScratchElements() const {
  return length * count + ReflectorPanelWidth(count) * (count + columns);
}

BlockReflectors::BlockReflectors(const Blas& blas, const TaskTeam& team, Sizes sizes,
                                 MatrixView scratch)
    : blas_(blas), team_(team), panel_width_(ReflectorPanelWidth(sizes.count)) {
  const auto take = [&](int64_t rows, int64_t columns) {
    const MatrixView part = {scratch.data, rows, columns, rows, scratch.element_bytes};
    scratch = scratch.RowsFrom(rows * columns);
    return part;
  };
  products_ = take(panel_width_, sizes.columns);
  triangles_ = take(panel_width_, sizes.count);
  vectors_ = take(sizes.length, sizes.count);
}

MatrixView BlockReflectors::Vectors(IndexRange panel) const {
  return vectors_.Columns(panel).RowsFrom(panel.begin);
}

MatrixView BlockReflectors::Triangle(IndexRange panel) const {
  return triangles_.Block({0, panel.size()}, panel);
}

void BlockReflectors::ReadPanel(IndexRange panel, MatrixView a, const std::byte* taus) {
  blas_.Copy('L', a.Columns(panel).RowsFrom(panel.begin), Vectors(panel));
  blas_.SetDiagonal('U', 1, Vectors(panel));
  blas_.JoinReflectors(Vectors(panel), taus + panel.begin * a.element_bytes, Triangle(panel));
}

void BlockReflectors::ApplyPanel(IndexRange panel, char transpose, MatrixView c,
                                 IndexRange columns) const {
  const MatrixView target = c.Columns(columns).RowsFrom(panel.begin);
  const MatrixView product = products_.Block({0, panel.size()}, columns);
  blas_.Multiply(1, 'C', Vectors(panel), 'N', target, 0, product);
  blas_.MultiplyByTriangle({.triangle = 'U', .transpose = transpose}, Triangle(panel), product);
  blas_.Multiply(-1, 'N', Vectors(panel), 'N', product, 1, target);
}

void BlockReflectors::Factor(MatrixView a, std::byte* taus) {
  const auto factor = [&](IndexRange panel) {
    blas_.UnblockedQr(a.Columns(panel).RowsFrom(panel.begin), taus + panel.begin * a.element_bytes,
                      /*scratch=*/Triangle(panel).data);
    ReadPanel(panel, a, taus);
    return true;
  };
  const auto update = [&](IndexRange panel, IndexRange columns) {
    ApplyPanel(panel, 'C', a, columns);
  };
  FactorByPanels(team_, {{0, vectors_.columns}, panel_width_}, a.columns, factor, update);
}

void BlockReflectors::Read(MatrixView a, const std::byte* taus) {
  const Pieces panels = {{0, vectors_.columns}, panel_width_};
  team_.Run(panels.count(), [&](int64_t i, int) { ReadPanel(panels[i], a, taus); });
}

void BlockReflectors::Apply(MatrixView c) const {
  const Pieces panels = {{0, vectors_.columns}, panel_width_};
  const Pieces tasks = ColumnTasks({0, c.columns});
  team_.Run(tasks.count(), [&](int64_t task, int) {
    for (int64_t i = panels.count() - 1; i >= 0; --i) ApplyPanel(panels[i], 'N', c, tasks[task]);
  });
}

// This applies Q to the identity, whose columns before a panel are zero in that panel's rows. So
// the last columns have the most work.
void BlockReflectors::Form(MatrixView q) const {
  const Pieces panels = {{0, vectors_.columns}, panel_width_};
  const Pieces tasks = ColumnTasks({0, q.columns});
  team_.Run(tasks.count(), [&](int64_t task, int) {
    const IndexRange columns = tasks[tasks.count() - 1 - task];
    blas_.SetDiagonal('A', 0, q.Block({0, columns.begin}, columns));
    blas_.SetDiagonal('A', 1, q.Columns(columns).RowsFrom(columns.begin));
    for (int64_t i = panels.count() - 1; i >= 0; --i) {
      const IndexRange reached = {std::max(columns.begin, panels[i].begin), columns.end};
      if (reached.size() > 0) ApplyPanel(panels[i], 'N', q, reached);
    }
  });
}

}  // namespace hilo
