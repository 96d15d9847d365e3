// Functions that several kernels of a module call.
#include <memory>
#include <string>
#include <utility>

#include "codegen/kernel/mlir/state.h"
#include "ir/status.h"

namespace hilo {
namespace {

namespace LLVM = mlir::LLVM;

// Adds an empty function to the module, and makes it the one that `state` builds.
Values OpenFunction(KernelBuilder::State& state, const std::string& symbol, ValueSpan arguments) {
  llvm::SmallVector<mlir::Type> types;
  for (const Value argument : arguments) types.push_back(Impl(argument).getType());
  mlir::OpBuilder b = mlir::OpBuilder::atBlockEnd(state.module.module->getBody());
  state.function = LLVM::LLVMFuncOp::create(
      b, state.location, symbol,
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), types),
      LLVM::Linkage::Internal);
  state.scopes.push_back({.block = state.function.addEntryBlock(b), .parent = 0, .floor = 0});
  Values parameters;
  for (const Value argument : arguments) {
    parameters.push_back(
        state.Wrap(state.function.getArgument(parameters.size()), argument.type()));
  }
  return parameters;
}

}  // namespace

void KernelBuilder::CallSubroutine(std::string_view name, ValueSpan arguments,
                                   absl::FunctionRef<void(ValueSpan parameters)> emit) {
  HILO_CHECK(!target().is_gpu());
  const std::string symbol(name);
  KernelModule::State& module = state_->module;
  if (!module.declarations.contains(symbol)) {
    // While `emit` runs, this builder builds the subroutine in place of the kernel.
    auto other = std::make_unique<State>(*this, module, target());
    std::swap(state_, other);
    emit(OpenFunction(*state_, symbol, arguments));
    mlir::OpBuilder end = state_->At(0);
    LLVM::ReturnOp::create(end, state_->location, mlir::ValueRange());
    module.declarations[symbol] = state_->function;
    std::swap(state_, other);
  }
  mlir::OpBuilder b = state_->Here();
  LLVM::CallOp::create(b, state_->location, module.declarations[symbol], Impls(arguments));
}

}  // namespace hilo
