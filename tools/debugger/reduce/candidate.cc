#include "tools/debugger/reduce/candidate.h"

#include <vector>

#include "ir/formats/file.h"
#include "ir/formats/npz_ranks.h"
#include "ir/status.h"

namespace hilo::debug {

absl::Status SaveWithArguments(const std::string& path, const std::string& text,
                               const std::optional<run::Arguments>& arguments) {
  if (arguments && path != "-") {
    std::vector<Literal> ranks;
    for (const std::vector<Literal>& rank : *arguments) ranks.push_back(Literal::Tuple(rank));
    HILO_RETURN_IF_ERROR(WriteNpz(path + ".npz", ranks));
  }
  return WriteFile(path, text);
}

}  // namespace hilo::debug
