// The `HloModule` line.
#ifndef HILO_IR_FORMATS_TEXT_HEADER_TEXT_H_
#define HILO_IR_FORMATS_TEXT_HEADER_TEXT_H_

#include <string>

#include "ir/formats/text/scanner.h"
#include "ir/formats/text/shape_text.h"
#include "ir/module.h"

namespace hilo {

// Reads what follows the word HloModule. XLA adds attributes often and few of them change what a
// module means, so an unknown one is kept as written, unless it looks like a slip for a known one.
void ReadHeader(Scanner& in, ShapeReader& shapes, ModuleHeader& header);
void AppendHeader(std::string& out, const Module& module);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_TEXT_HEADER_TEXT_H_
