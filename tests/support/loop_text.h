// Spells out the text of a loop, so that a test need only give its carries and its body.
#ifndef HILO_TESTS_SUPPORT_LOOP_TEXT_H_
#define HILO_TESTS_SUPPORT_LOOP_TEXT_H_

#include <cstdint>
#include <string>
#include <vector>

namespace hilo {

struct CarryText {
  std::string name;   // By which the body reads it. After the loop it is LOOP.NAME.
  std::string shape;  // "f32[8,3]"
  std::string first;  // A name or an instruction, such as "x" or "f32[8,3] add(x, y)".
  std::string next;   // Empty if the loop leaves it unchanged.
};

// The body also has `i`, an s32 that counts the trips, and the s32 constant `zero`.
struct LoopText {
  std::string name;
  int64_t trips = 0;
  std::vector<CarryText> carries;
  std::string body;
  std::string condition;  // If set, it replaces the counter, and must define `goes_on`.

  std::string Computations() const;
  std::string Instructions() const;  // The loop, and a get-tuple-element for each carry.
};

// Reducers that tests share: add_f32, add_s32, any and second_f32.
std::string CommonReducers();

// A module with a parameter for each carry whose `first` is empty, that returns all carries.
std::string ModuleOfLoop(LoopText loop, const std::string& computations = "");

}  // namespace hilo

#endif  // HILO_TESTS_SUPPORT_LOOP_TEXT_H_
