// The places that a chain of updates in place writes, in a form that a gather and a scatter can
// visit.
//
// A *chain* is what dynamic-update-slices, scatters, reshapes and counted loops of those make of
// one array, each from the result of the one before.
#ifndef HILO_PASSES_LOOPS_FOOTPRINT_H_
#define HILO_PASSES_LOOPS_FOOTPRINT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/builder.h"

namespace hilo {

// A scatter, without its array and its updates.
struct UpdateFootprint {
  Int64s array_sizes;
  Instruction* indices = nullptr;
  Int64s update_sizes;
  Attributes dimensions;
};

// Whether it is a dynamic-update-slice, or a scatter of one array that adds or overwrites.
bool IsUpdate(const Instruction& instruction);
UpdateFootprint FootprintOf(const Instruction& update);

// Each of these reshapes `array` as the footprint needs, and WritePlaces reshapes it back.
Instruction* ReadPlaces(Builder& b, Instruction* array, const UpdateFootprint& footprint);
Instruction* WritePlaces(Builder& b, Instruction* array, const UpdateFootprint& footprint,
                         Instruction* values);

struct Chain {
  Instruction* start = nullptr;  // The array that is updated. The chain's end, if it is empty.
  Use first_use = {};            // Of `start`, by the first update or by the tuple of a loop.
  double elements_written = 0;
};

// Goes back from `end` as far as it can.
Chain FindChain(Instruction* end);

// The footprints of the chain that ends at `end`. A loop in it gets carries that record the places
// of each trip.
std::vector<UpdateFootprint> RecordFootprints(Instruction* end);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_FOOTPRINT_H_
