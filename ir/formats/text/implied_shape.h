// The shape of an instruction that is written without one. Shape inference leaves the layout open,
// and between float types some element types too. Here they are what XLA's parser makes them.
#ifndef HILO_IR_FORMATS_TEXT_IMPLIED_SHAPE_H_
#define HILO_IR_FORMATS_TEXT_IMPLIED_SHAPE_H_

#include "ir/shape.h"
#include "ir/shape_inference.h"

namespace hilo {

// `inferred` is what InferShape gives for `operation`.
Shape ImpliedShape(const Operation& operation, const Shape& inferred);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_TEXT_IMPLIED_SHAPE_H_
