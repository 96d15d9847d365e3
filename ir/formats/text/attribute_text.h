// The values of attributes in text: a reader and a writer for each AttributeCodec.
#ifndef HILO_IR_FORMATS_TEXT_ATTRIBUTE_TEXT_H_
#define HILO_IR_FORMATS_TEXT_ATTRIBUTE_TEXT_H_

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/attributes.h"
#include "ir/formats/text/device_list.h"
#include "ir/formats/text/scanner.h"
#include "ir/formats/text/shape_text.h"

namespace hilo {

// Values in braces are parsed once for each spelling, and then shared.
class AttributeReader {
 public:
  AttributeReader(Scanner& in, ShapeReader& shapes) : in_(in), shapes_(shapes) {}

  // Reads what follows the '='. If the scanner has failed, the result must not be used.
  Attribute Read(AttributeId id);

 private:
  Attribute ReadUncached(AttributeId id);
  Attribute ReadReplicaGroups();

  Scanner& in_;
  ShapeReader& shapes_;
  ReplicaGroupExpander replica_groups_;
  absl::flat_hash_map<std::pair<AttributeId, absl::string_view>, Attribute> known_;
};

void AppendValue(std::string& out, const Attribute& attribute);

// The module's header has these too. Only there does an alias say `may-alias` or `must-alias`.
StringPairs ReadStringPairs(Scanner& in);
void AppendStringPairs(std::string& out, const StringPairs& pairs);
Aliases ReadAliases(Scanner& in);
void AppendAliases(std::string& out, const Aliases& aliases, bool with_kind);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_TEXT_ATTRIBUTE_TEXT_H_
