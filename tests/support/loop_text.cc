#include "tests/support/loop_text.h"

#include "ir/str_cat.h"

namespace hilo {
namespace {

std::vector<CarryText> AllCarries(const LoopText& loop) {
  std::vector<CarryText> carries = loop.carries;
  if (loop.condition.empty()) {
    carries.push_back({"i", "s32[]", "s32[] constant(0)", "s32[] add(i, s32[] constant(1))"});
  }
  return carries;
}

template <typename Part>
std::string Joined(const std::vector<CarryText>& carries, Part part) {
  std::string text;
  for (const CarryText& carry : carries) StrAppend(text, text.empty() ? "" : ", ", part(carry));
  return text;
}

std::string StateShape(const std::vector<CarryText>& carries) {
  return StrCat("(", Joined(carries, [](const CarryText& carry) { return carry.shape; }), ")");
}

std::string Elements(const std::vector<CarryText>& carries, const std::string& state,
                     const std::string& prefix) {
  std::string text;
  for (size_t i = 0; i < carries.size(); ++i) {
    StrAppend(text, prefix, carries[i].name, " = ", carries[i].shape, " get-tuple-element(", state,
              "), index=", i, "\n");
  }
  return text;
}

// Defines a tuple `name` of one `value` of each carry. A nested instruction cannot have attributes,
// so each that is spelled out gets a line of its own.
std::string Tuple(const std::string& name, const std::vector<CarryText>& carries,
                  std::string CarryText::* value) {
  std::string text;
  const std::string elements = Joined(carries, [&](const CarryText& carry) {
    if ((carry.*value).empty()) return carry.name;
    if ((carry.*value).find('(') == std::string::npos) return carry.*value;
    StrAppend(text, name, ".", carry.name, " = ", carry.*value, "\n");
    return StrCat(name, ".", carry.name);
  });
  return StrCat(text, name, " = ", StateShape(carries), " tuple(", elements, ")\n");
}

}  // namespace

std::string LoopText::Computations() const {
  const std::vector<CarryText> all = AllCarries(*this);
  const std::string opening = StrCat("state = ", StateShape(all), " parameter(0)\n",
                                     Elements(all, "state", ""), "zero = s32[] constant(0)\n");
  const std::string counts =
      StrCat("goes_on = pred[] compare(i, s32[] constant(", trips, ")), direction=LT");
  return StrCat(name, "_condition {\n", opening, condition.empty() ? counts : condition, "\n}\n",
                name, "_body {\n", opening, body, "\n", Tuple("next_state", all, &CarryText::next),
                "}\n");
}

std::string LoopText::Instructions() const {
  const std::vector<CarryText> all = AllCarries(*this);
  return StrCat(Tuple(name + "_start", all, &CarryText::first), name, " = ", StateShape(all),
                " while(", name, "_start), condition=", name, "_condition, body=", name, "_body\n",
                Elements(all, name, name + "."));
}

std::string CommonReducers() {
  return R"(
    add_f32 { ROOT sum = f32[] add(f32[] parameter(0), f32[] parameter(1)) }
    add_s32 { ROOT sum = s32[] add(s32[] parameter(0), s32[] parameter(1)) }
    any { ROOT either = pred[] or(pred[] parameter(0), pred[] parameter(1)) }
    second_f32 {
      old = f32[] parameter(0)
      ROOT new = f32[] parameter(1)
    }
  )";
}

std::string ModuleOfLoop(LoopText loop, const std::string& computations) {
  int parameters = 0;
  for (CarryText& carry : loop.carries) {
    if (carry.first.empty()) carry.first = StrCat(carry.shape, " parameter(", parameters++, ")");
  }
  const auto result = [&](const CarryText& carry) { return StrCat(loop.name, ".", carry.name); };
  return StrCat(CommonReducers(), computations, loop.Computations(), "ENTRY main {\n",
                loop.Instructions(), "ROOT results = ", StateShape(loop.carries), " tuple(",
                Joined(loop.carries, result), ")\n}\n");
}

}  // namespace hilo
