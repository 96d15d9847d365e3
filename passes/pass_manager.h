// Runs passes in order. A pass only rewrites: verifying, timing and printing are hooks (hooks.h).
//
//   PassManager passes;
//   passes.Add("dce", EliminateDeadCode);
//   PassManager& loop = passes.AddFixedPoint("cleanup");
//   loop.Add("cse", EliminateCommonSubexpressions);
//   passes.AddHook(VerifyAfterEachPass());
//   absl::StatusOr<bool> changed = passes.Run(module);
#ifndef HILO_PASSES_PASS_MANAGER_H_
#define HILO_PASSES_PASS_MANAGER_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Takes a verified module and leaves one. Returns whether it changed anything.
using Pass = std::function<absl::StatusOr<bool>(Module&)>;

// A pass, or a nested pipeline, that is about to run or has just run.
struct PassRun {
  std::string_view name;
  bool is_pipeline = false;
  bool is_optional = false;  // It only optimizes: see PassManager::MarkOptional.
};

// Any member may be empty.
struct PassHook {
  // Asked of pipelines too. Hooks are asked in order, until one says no.
  std::function<bool(const PassRun&)> should_run;
  // Around each pass. An error ends the run.
  std::function<absl::Status(const PassRun&, const Module&)> before;
  std::function<absl::Status(const PassRun&, const Module&, bool changed)> after;
  // Once a nested pipeline has ended.
  std::function<absl::Status(const PassRun&, const Module&, bool changed)> after_pipeline;
};

class PassManager {
 public:
  static constexpr int kDefaultMostRounds = 25;

  void Add(std::string name, Pass pass);
  // Each adds an empty pipeline, and returns it to be filled. A fixed point repeats its passes
  // until all have run since the last change, or for `most_rounds`.
  PassManager& AddPipeline(std::string name);
  PassManager& AddFixedPoint(std::string name, int most_rounds = kDefaultMostRounds);

  // Says that nothing later relies on this pipeline's passes, so bisection may skip them.
  void MarkOptional() { is_optional_ = true; }

  // It also sees the passes of nested pipelines. `before` hooks run in the reverse of the order in
  // which they were added and `after` hooks in that order, so the first is closest to the pass.
  void AddHook(PassHook hook);

  // Stops at the first error. Between passes it frees the instructions that were removed.
  absl::StatusOr<bool> Run(Module& module) const;

  // Every pass and pipeline at any depth, in order. Valid while this manager is unchanged.
  std::vector<PassRun> Contents() const;

 private:
  struct PassOrPipeline {
    std::string name;
    Pass pass;
    std::unique_ptr<PassManager> pipeline;  // Instead of `pass`.
  };
  using Hooks = std::vector<const PassHook*>;

  PassRun Describe(const PassOrPipeline& item, bool is_optional) const;
  absl::StatusOr<bool> Run(Module& module, Hooks hooks, bool is_optional) const;
  absl::StatusOr<bool> RunOne(const PassOrPipeline& item, Module& module, const Hooks& hooks,
                              bool is_optional) const;

  std::vector<PassOrPipeline> items_;
  std::vector<PassHook> hooks_;
  int most_rounds_ = 1;
  bool is_optional_ = false;
};

}  // namespace hilo

#endif  // HILO_PASSES_PASS_MANAGER_H_
