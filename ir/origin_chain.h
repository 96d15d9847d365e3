// Origins that have a caller. A chain of them is as long as the module's calls are deep.
#ifndef HILO_IR_ORIGIN_CHAIN_H_
#define HILO_IR_ORIGIN_CHAIN_H_

#include <memory>

#include "ir/metadata.h"

namespace hilo {

// As std::make_shared, but the chain is freed by a loop, which no depth overflows.
std::shared_ptr<const Origin> ShareOrigin(Origin origin);

}  // namespace hilo

#endif  // HILO_IR_ORIGIN_CHAIN_H_
