#include "codegen/cpu/transpose_square.h"

#include <utility>
#include <vector>

namespace hilo {

// Each round interleaves the upper half of the rows with the lower.
Values TransposeSquare(Values rows) {
  const int width = static_cast<int>(rows.size());
  std::vector<int> low(width), high(width);
  for (int i = 0; i < width; ++i) {
    low[i] = i / 2 + (i % 2) * width;
    high[i] = low[i] + width / 2;
  }
  for (int round = 1; round < width; round *= 2) {
    Values next;
    for (int i = 0; i < width / 2; ++i) {
      next.push_back(Shuffle(rows[i], rows[i + width / 2], low));
      next.push_back(Shuffle(rows[i], rows[i + width / 2], high));
    }
    rows = std::move(next);
  }
  return rows;
}

}  // namespace hilo
