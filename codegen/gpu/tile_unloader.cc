#include "codegen/gpu/tile_unloader.h"

#include <algorithm>
#include <bit>

#include "codegen/gpu/fusion_kernel.h"

namespace hilo {
namespace {

constexpr int kRunsAtOnce = 2;

// Of the matrix that the first `threads` of `layout` hold.
MatrixOffset SizeOf(const FragmentLayout& layout, int threads) {
  MatrixOffset size = layout.OffsetOf(layout.size() - 1) + MatrixOffset{1, 1};
  for (int bit = 0; 1 << bit < threads; ++bit) size = size + layout.thread_bits[bit];
  return size;
}

int RowsOfPart(const FragmentLayout& layout, MatrixOffset size, int warp_size, int sum_bytes,
               int spare_bytes) {
  const int fitting =
      static_cast<int>(std::bit_floor<unsigned>(spare_bytes / (size.column * sum_bytes)));
  return std::clamp(fitting, SizeOf(layout, warp_size).row, size.row);
}

FragmentLayout WithRowsModulo(FragmentLayout layout, int rows) {
  for (MatrixOffset& offset : layout.thread_bits) offset.row %= rows;
  return layout;
}

// Only the run, since the threads' further runs are reached by a loop.
FragmentLayout LayoutOfOneRun(int rows, int columns, int lanes, int threads) {
  FragmentLayout layout = RowMajorLayout(rows, columns, lanes, threads);
  layout.element_bits.resize(std::countr_zero<unsigned>(lanes));
  return layout;
}

}  // namespace

TileUnloader::TileUnloader(KernelBuilder& b, const BlockMatmul& matmul, int lanes, int spare_bytes)
    : b_(b),
      sum_layout_(matmul.sum_layout()),
      type_(RegisterType(matmul.instruction().sum).WithLanes(lanes)),
      threads_(1 << sum_layout_.thread_bits.size()),
      size_(SizeOf(sum_layout_, threads_)),
      rows_of_part_(
          RowsOfPart(sum_layout_, size_, b.target().warp_size, type_.bits / 8, spare_bytes)),
      layout_in_part_(WithRowsModulo(sum_layout_, rows_of_part_)),
      // LoadRun makes plain loads, whose banks are those of the same stores.
      tile_(b, {rows_of_part_, size_.column, type_.bits / 8}, /*loads=*/{},
            {layout_in_part_, LayoutOfOneRun(rows_of_part_, size_.column, lanes, threads_)}) {}

void TileUnloader::Unload(ValueSpan sums, Value memory, Visit visit) const {
  const Value own_row = Convert(OffsetOfThread(b_, sum_layout_).row, b_.index_type());
  b_.For(0, size_.row, rows_of_part_, [&](Value first_row) {
    const Value is_in_part =
        rows_of_part_ == size_.row ? b_.Bool(true) : Equal(own_row & -rows_of_part_, first_row);
    b_.If(is_in_part, [&] { tile_.Store(sums, memory, layout_in_part_); });
    Barrier(b_);
    VisitPart(memory, first_row, visit);
    Barrier(b_);
  });
}

void TileUnloader::VisitPart(Value memory, Value first_row, Visit visit) const {
  const int runs_in_row = size_.column / type_.lanes;
  const int runs = rows_of_part_ * runs_in_row;
  const int at_once = std::clamp(runs / threads_, 1, kRunsAtOnce);
  b_.If(runs < threads_ ? ThreadId(b_) < runs : b_.Bool(true), [&] {
    b_.For(0, runs, at_once * threads_, [&](Value first) {
      std::vector<Run> some;
      for (int i = 0; i < at_once; ++i) {
        const Value run = first + ThreadId(b_) + i * threads_;
        const Value row = Quotient(run, runs_in_row);
        const Value column = Remainder(run, runs_in_row) * type_.lanes;
        const ThreadOffset offset = {Convert(row, Type::Signed(32)),
                                     Convert(column, Type::Signed(32))};
        some.push_back({first_row + row, column, tile_.LoadRun(type_, memory, offset)});
      }
      visit(some);
    });
  });
}

}  // namespace hilo
