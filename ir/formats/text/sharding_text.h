// Shardings in text: `{replicated}`, `{devices=[2,2]<=[4]}`, `{mesh['x'=4], [{'x'}, {}]}`, and a
// list of those in braces for a tuple.
#ifndef HILO_IR_FORMATS_TEXT_SHARDING_TEXT_H_
#define HILO_IR_FORMATS_TEXT_SHARDING_TEXT_H_

#include <string>

#include "ir/formats/text/scanner.h"
#include "ir/sharding.h"

namespace hilo {

Sharding ReadSharding(Scanner& in);
void AppendSharding(std::string& out, const Sharding& sharding);

// `{'a', 'b':(1)2, ?}`, which Shardy writes in the same way.
NamedSharding::Dimension ReadDimensionAxes(Scanner& in, const NamedMesh& mesh);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_TEXT_SHARDING_TEXT_H_
