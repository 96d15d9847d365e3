#include "ir/origin_chain.h"

#include <utility>

namespace hilo {
namespace {

// Frees a chain of callers in a loop, since recursion would overflow the stack on a deep one. The
// next link is held while a link is released, so the nested call of Free does not go on.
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
