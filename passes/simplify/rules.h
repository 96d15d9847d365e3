// The algebraic simplifier's rules, one function to a family. Each is a RewriteRule that may assume
// that the instruction and its operands are plain.
//
// The rules end because all move the same way: slices up, towards the operands, and broadcasts and
// reshapes down, towards the users, so that work is done on the smallest array of the lowest rank.
#ifndef HILO_PASSES_SIMPLIFY_RULES_H_
#define HILO_PASSES_SIMPLIFY_RULES_H_

#include <optional>

#include "passes/rewrite.h"

namespace hilo::rules {

// Whether `instruction` is free of HLO's irregular forms: mixed precision, a scalar that stands for
// an array, and empty or dynamic operands.
bool IsPlain(const Instruction& instruction);

// arithmetic_rules.cc
Instruction* SimplifyArithmetic(Rewriter& r, const Instruction& elementwise);
Instruction* SimplifyBitcastConvert(Rewriter& r, const Instruction& bitcast);

// shape_rules.cc
Instruction* SimplifyConstant(Rewriter& r, const Instruction& constant);
Instruction* SimplifyIota(Rewriter& r, const Instruction& iota);
Instruction* SimplifyBroadcast(Rewriter& r, const Instruction& broadcast);
Instruction* SimplifyReshape(Rewriter& r, const Instruction& reshape);
Instruction* SimplifyTranspose(Rewriter& r, const Instruction& transpose);
Instruction* SimplifyReverse(Rewriter& r, const Instruction& reverse);
Instruction* ComputeBeforeBroadcast(Rewriter& r, const Instruction& elementwise);
Instruction* ComputeBeforeReshape(Rewriter& r, const Instruction& elementwise);
Int64s NonUnitDimensions(Int64Span sizes);  // The positions of the sizes that are not 1.

// slice_rules.cc
Instruction* SimplifySlice(Rewriter& r, const Instruction& slice);
Instruction* SimplifyConcatenate(Rewriter& r, const Instruction& concatenate);
Instruction* SimplifyPad(Rewriter& r, const Instruction& pad);
Instruction* SimplifyDynamicSlice(Rewriter& r, const Instruction& slice);
Instruction* SimplifyDynamicUpdateSlice(Rewriter& r, const Instruction& update);
Instruction* SelectWithinUpdate(Rewriter& r, const Instruction& select);

// degenerate_rules.cc
Instruction* SimplifyReduce(Rewriter& r, const Instruction& reduce);
Instruction* SimplifySort(Rewriter& r, const Instruction& sort);
Instruction* SimplifyGather(Rewriter& r, const Instruction& gather);
Instruction* SimplifyScatter(Rewriter& r, const Instruction& scatter);

}  // namespace hilo::rules

#endif  // HILO_PASSES_SIMPLIFY_RULES_H_
