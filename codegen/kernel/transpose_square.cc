#include "codegen/kernel/transpose_square.h"

#include <algorithm>
#include <vector>

#include "absl/functional/function_ref.h"

namespace hilo {
namespace {

// Replaces each two rows that are `distance` apart by two shuffles of them. Lane i of the first
// (half 0) and of the second (half 1) is lane pick(half, i) of the two rows laid end to end.
void MixRows(Values& rows, int distance, absl::FunctionRef<int(int half, int lane)> pick) {
  const int width = static_cast<int>(rows.size());
  std::vector<int> low(width), high(width);
  for (int lane = 0; lane < width; ++lane) {
    low[lane] = pick(0, lane);
    high[lane] = pick(1, lane);
  }
  for (int i = 0; i < width; ++i) {
    if (i & distance) continue;
    const Value first = rows[i];
    const Value second = rows[i + distance];
    rows[i] = Shuffle(first, second, low);
    rows[i + distance] = Shuffle(first, second, high);
  }
}

}  // namespace

// Each shuffle is one instruction, also with AVX2. The first rounds
// interleave within groups of 128 bits, and the later ones part the even groups from the odd.
Values TransposeSquare(Values rows) {
  const int width = static_cast<int>(rows.size());
  const int group = std::min(width, 128 / rows[0].type().bits);
  for (int distance = group / 2; distance >= 1; distance /= 2) {
    MixRows(rows, distance, [&](int half, int lane) {
      return lane % 2 * width + lane / group * group + half * group / 2 + lane % group / 2;
    });
  }
  for (int distance = group; distance < width; distance *= 2) {
    MixRows(rows, distance,
            [&](int half, int lane) { return (lane / group * 2 + half) * group + lane % group; });
  }
  return rows;
}

}  // namespace hilo
