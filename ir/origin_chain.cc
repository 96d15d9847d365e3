#include "ir/origin_chain.h"

#include <utility>

namespace hilo {
namespace {

// Each link is let go while its caller is still held here, so its own Free stops at once.
void Free(const Origin* origin) {
  std::shared_ptr<const Origin> link = origin->caller;
  delete origin;
  while (link.use_count() == 1) link = std::shared_ptr<const Origin>(link->caller);
}

}  // namespace

std::shared_ptr<const Origin> ShareOrigin(Origin origin) {
  return {new Origin(std::move(origin)), Free};
}

}  // namespace hilo
