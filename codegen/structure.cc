#include "codegen/structure.h"

#include <utility>

#include "ir/schema.h"

namespace hilo {
namespace {

template <typename Table, typename Key>
int64_t Intern(Table& table, Key key) {
  return table.try_emplace(std::move(key), table.size()).first->second;
}

}  // namespace

int64_t StructureTable::Number(const Computation& computation) {
  if (const auto known = numbers_.find(&computation); known != numbers_.end()) return known->second;
  constexpr int64_t kEndOfList = -1;
  Int64s words;
  Int64s position(computation.id_bound());
  int64_t count = 0;
  for (const Instruction* instruction : computation.PostOrder()) {
    position[instruction->id()] = count++;
    words.push_back(static_cast<int64_t>(instruction->opcode()));
    words.push_back(Intern(shapes_, instruction->shape()));
    for (const Instruction* operand : instruction->operands())
      words.push_back(position[operand->id()]);
    words.push_back(kEndOfList);
    for (const Attribute& attribute : instruction->attributes()) {
      if (!IsCommonAttribute(attribute.id())) words.push_back(Intern(attributes_, attribute));
    }
    words.push_back(kEndOfList);
    // Only a fusion's reducers and comparators, which call nothing in turn.
    for (const Computation* callee : instruction->called_computations())
      words.push_back(Number(*callee));
    words.push_back(kEndOfList);
  }
  words.push_back(position[computation.root()->id()]);
  return numbers_[&computation] = Intern(structures_, std::move(words));
}

}  // namespace hilo
