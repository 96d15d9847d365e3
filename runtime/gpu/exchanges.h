// A CollectiveCommand, as one rank sees it, in the terms of NCCL and RCCL.
#ifndef HILO_RUNTIME_GPU_EXCHANGES_H_
#define HILO_RUNTIME_GPU_EXCHANGES_H_

#include <span>
#include <vector>

#include "runtime/commands/command.h"
#include "runtime/gpu/collectives.h"

namespace hilo::gpu {

// The sets of ranks that need a communicator each, in the order of their ranks in it.
Int64Lists CliquesOf(const CollectiveCommand& collective, int64_t ranks);

// False for replica-id and partition-id, and for a reduction that the libraries lack or would get
// wrong.
bool UsesLibrary(const CollectiveCommand& collective);

struct RankExchanges {
  Int64s clique;                    // Empty if the rank takes no part.
  std::vector<Exchange> exchanges;  // To be made as one group.
  bool receives = true;             // If not, its results are zeros.
};

// `operands` and `results` are the addresses of the command's.
RankExchanges ToExchanges(const CollectiveCommand& collective, int64_t rank, int64_t ranks,
                          std::span<std::byte* const> operands,
                          std::span<std::byte* const> results);

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_EXCHANGES_H_
