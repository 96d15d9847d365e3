// Holds the tiles of a ragged dot to the interpreter.
#include "absl/strings/substitute.h"
#include "tests/codegen/emitters/agreement.h"

namespace hilo {
namespace {

// Groups that are empty, that end on the edge of a tile, that leave rows over, and that ask for
// more rows than there are.
constexpr const char* kSizes[] = {"{16, 0, 0, 3, 51}", "{0, 1, 31, 7, 2}", "{9, -4, 80, 5, 0}"};

TEST(RaggedDotTest, RaggedRowsAndRaggedDepth) {
  for (const char* sizes : kSizes) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(ENTRY main {
      x = f32[70,24] parameter(0)
      w = f32[5,24,40] parameter(1)
      y = f32[70,20] parameter(2)
      sizes = s32[5] opt-barrier(s32[5] constant($0))
      rows = f32[70,40] ragged-dot(x, w, sizes), lhs_contracting_dims={1}, rhs_contracting_dims={1},
          lhs_ragged_dims={0}, rhs_group_dims={0}
      depth = f32[5,24,20] ragged-dot(x, y, sizes), lhs_contracting_dims={0},
          rhs_contracting_dims={0}, lhs_ragged_dims={0}
      ROOT both = tuple(rows, depth)
    })",
                                                       sizes),
                                      kSumBounds));
  }
}

TEST(RaggedDotTest, ABatchWithGroupsOfItsOwnAndDimensionsAroundTheRaggedOne) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    x = f32[2,2,11,3,4] parameter(0)
    w = f32[3,2,4,5] parameter(1)
    y = f32[2,2,11,3,6] parameter(2)
    sizes = s32[2,2,3] constant({{{4, 4, 3}, {0, 11, 0}}, {{1, 2, 3}, {8, 0, 1}}})
    rows = f32[2,2,11,3,5] ragged-dot(x, w, sizes), lhs_batch_dims={0}, rhs_batch_dims={1},
        lhs_contracting_dims={4}, rhs_contracting_dims={2}, lhs_ragged_dims={2}, rhs_group_dims={0}
    depth = f32[3,2,4,6] ragged-dot(x, y, sizes), lhs_batch_dims={0}, rhs_batch_dims={0},
        lhs_contracting_dims={1,2,3}, rhs_contracting_dims={1,2,3}, lhs_ragged_dims={2}
    ROOT both = tuple(rows, depth)
  })",
                                    kSumBounds));
}

TEST(RaggedDotTest, ANanStaysInItsGroup) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    nan = f32[1,1] constant({{nan}})
    x = dynamic-update-slice(f32[30,4] parameter(0), nan, s32[] constant(10), s32[] constant(1))
    sizes = s32[3] constant({10, 1, 12})
    ROOT depth = f32[3,4,4] ragged-dot(x, x, sizes), lhs_contracting_dims={0},
        rhs_contracting_dims={0}, lhs_ragged_dims={0}
  })",
                                    kSumBounds));
}

}  // namespace
}  // namespace hilo
