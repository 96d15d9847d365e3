#include "codegen/targets/machine.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "ir/status.h"
#include "llvm/IR/DiagnosticHandler.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Pass.h"
#include "llvm/PassInfo.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Transforms/Scalar/LoopStrengthReduce.h"

namespace hilo {
namespace {

class ErrorCollector : public llvm::DiagnosticHandler {
 public:
  explicit ErrorCollector(std::string& errors) : errors_(errors) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo& diagnostic) override {
    if (diagnostic.getSeverity() != llvm::DS_Error) return true;
    llvm::raw_string_ostream stream(errors_);
    if (!errors_.empty()) stream << "; ";
    llvm::DiagnosticPrinterRawOStream printer(stream);
    diagnostic.print(printer);
    return true;
  }

 private:
  std::string& errors_;
};

// Strength reduction takes time that grows steeply with the depth of a nest. In an outer loop it
// saves a multiply now and then, and takes registers from the inner one.
struct ReduceInnerLoops : llvm::PassInfoMixin<ReduceInnerLoops> {
  llvm::PreservedAnalyses run(llvm::Loop& loop, llvm::LoopAnalysisManager& analyses,
                              llvm::LoopStandardAnalysisResults& results,
                              llvm::LPMUpdater& updater) {
    if (!loop.isInnermost()) return llvm::PreservedAnalyses::all();
    return llvm::LoopStrengthReducePass().run(loop, analyses, results, updater);
  }
};

// A target adds its code generator's passes to this. LLVM's own switches for leaving one out are
// global to the process.
class FilteredPassManager : public llvm::legacy::PassManager {
 public:
  explicit FilteredPassManager(std::span<const std::string_view> skipped) : skipped_(skipped) {}

  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (info && std::ranges::count(skipped_, std::string_view(info->getPassArgument())) > 0) return;
    PassManager::add(owned.release());
  }

 private:
  std::span<const std::string_view> skipped_;
};

}  // namespace

absl::StatusOr<const llvm::Target*> FindLlvmTarget(const std::string& triple) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    llvm::InitializeAllAsmParsers();
  });
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error);
  if (target == nullptr) return Unimplemented("this LLVM cannot compile for ", triple, ": ", error);
  return target;
}

absl::StatusOr<llvm::TargetMachine*> MachineFor(const MachineSpec& spec) {
  thread_local std::vector<std::pair<MachineSpec, std::unique_ptr<llvm::TargetMachine>>> machines;
  for (const auto& [known, machine] : machines) {
    if (known == spec) return machine.get();
  }
  HILO_ASSIGN_OR_RETURN(const llvm::Target* target, FindLlvmTarget(spec.triple));
  llvm::TargetOptions options;
  options.AllowFPOpFusion = spec.contract ? llvm::FPOpFusion::Fast : llvm::FPOpFusion::Standard;
  std::unique_ptr<llvm::TargetMachine> machine(
      target->createTargetMachine(llvm::Triple(spec.triple), spec.processor, spec.features, options,
                                  llvm::Reloc::PIC_, std::nullopt, spec.level));
  if (machine == nullptr) return Unimplemented("this LLVM cannot compile for ", spec.processor);
  return machines.emplace_back(spec, std::move(machine)).second.get();
}

CompileContext::CompileContext() {
  context_.setDiagnosticHandler(std::make_unique<ErrorCollector>(errors_));
}

absl::Status CompileContext::status() const {
  return errors_.empty() ? absl::OkStatus() : Internal("LLVM failed: ", errors_);
}

void SetMachine(llvm::Module& module, const llvm::TargetMachine& machine) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
}

absl::Status RunPasses(llvm::Module& module, llvm::TargetMachine& machine,
                       std::string_view passes) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  // LLVM's own default, but made under a guard that ThreadSanitizer can see.
  static const auto kFiles = llvm::vfs::getRealFileSystem();
  llvm::PassBuilder builder(&machine, {}, std::nullopt, nullptr, kFiles);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);

  builder.registerPipelineParsingCallback([](llvm::StringRef name,
                                             llvm::LoopPassManager& loop_passes,
                                             llvm::ArrayRef<llvm::PassBuilder::PipelineElement>) {
    if (name != "loop-reduce-inner") return false;
    loop_passes.addPass(ReduceInnerLoops());
    return true;
  });

  llvm::ModulePassManager manager;
  if (llvm::Error error = builder.parsePassPipeline(manager, passes)) {
    return Internal("LLVM refuses the passes ", passes, ": ", llvm::toString(std::move(error)));
  }
  manager.run(module, modules);
  return absl::OkStatus();
}

absl::StatusOr<std::string> EmitMachineCode(CompileContext& context, llvm::Module& module,
                                            llvm::TargetMachine& machine,
                                            llvm::CodeGenFileType type,
                                            std::span<const std::string_view> skipped_passes) {
  llvm::SmallString<0> code;
  {
    llvm::raw_svector_ostream stream(code);
    FilteredPassManager passes(skipped_passes);
    if (machine.addPassesToEmitFile(passes, stream, nullptr, type)) {
      return Internal("LLVM cannot write this kind of file for ", machine.getTargetTriple().str());
    }
    passes.run(module);
  }
  HILO_RETURN_IF_ERROR(context.status());
  return std::string(code);
}

std::string PrintLlvm(const llvm::Module& module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, nullptr);
  return text;
}

}  // namespace hilo
