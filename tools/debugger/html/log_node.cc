#include "tools/debugger/html/log_node.h"

#include "ir/status.h"
#include "tools/debugger/finding.h"

namespace hilo::debug {

PathNode NodeFor(const CheckLog& log, const CheckEntry& entry, Tone tone) {
  const CheckSite& site = log.site(entry);
  const bool is_input = site.role == CheckRole::kInput;
  return {is_input ? StrCat(site.shape, ", into ", site.place.instruction)
                   : StrCat(site.place.instruction, " = ", site.shape),
          DescribeSource(site.place, entry.iterations),
          {StrCat(Name(site.role), " ", site.buffer, " of ", site.command, ": ",
                  DescribeValues(site.kind, entry))},
          tone};
}

}  // namespace hilo::debug
