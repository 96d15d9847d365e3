// Tells a host call which rank has made it. With several ranks, its first two operands are the
// replica and the partition, as u32 scalars.
#ifndef HILO_TOOLS_DEBUGGER_VALUES_RANK_IDS_H_
#define HILO_TOOLS_DEBUGGER_VALUES_RANK_IDS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/commands/program.h"
#include "runtime/custom_call.h"

namespace hilo::debug {

// Makes the program start by putting those two at the end of its arena, and returns their places.
// For one rank it does nothing, and returns none.
std::vector<ShapedSlice> StoreRankIds(Program& program, Mesh mesh);

// Returns the rank, and removes the operands that name it.
int64_t TakeRank(Mesh mesh, std::span<const ArrayView>& operands);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_VALUES_RANK_IDS_H_
