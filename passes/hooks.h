// Hooks for a PassManager: what one wants around every pass while writing or debugging one.
#ifndef HILO_PASSES_HOOKS_H_
#define HILO_PASSES_HOOKS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "passes/pass_manager.h"

namespace hilo {

// Where a hook's text goes.
using TextSink = std::function<void(std::string_view)>;

// Fails, naming the pass, when one leaves a module that does not verify.
PassHook VerifyAfterEachPass();

// Prints the module after each pass or pipeline in `names`, or after every pass if there are none.
PassHook PrintAfter(std::vector<std::string> names, TextSink out);

// Prints the lines that each pass removed and added. It compares text, so it also shows the work of
// a pass that claims to have changed nothing.
PassHook PrintChanges(TextSink out);

// Skips the passes and pipelines in `names`.
PassHook DisablePasses(std::vector<std::string> names);

struct PassLimit {
  int64_t count = 0;
  bool only_optional = false;  // The passes that later stages rely on always run, uncounted.
};

// Runs the first passes and skips the rest, saying which is which, for bisection.
PassHook LimitPasses(const PassLimit& limit, TextSink out);

// Wall time by pass.
class PassTimer {
 public:
  PassHook Hook();             // The timer must outlive it.
  std::string Report() const;  // A table, slowest first.

 private:
  struct Row {
    std::string name;
    int64_t runs = 0;
    int64_t changes = 0;
    double seconds = 0;
  };

  std::vector<Row> rows_;
  double started_ = 0;
};

}  // namespace hilo

#endif  // HILO_PASSES_HOOKS_H_
