// How much of its communication a data-parallel training step hides behind its matmuls.
//
// Two replicas run on a thread each, over a link that is modelled by a sleep. The step is compiled
// with the async wrapper and without. Its communication is what the link adds to the latter, over a
// link that carries nothing and takes no time. Each time is the least of its repeats.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_replace.h"
#include "codegen/stages.h"
#include "ir/formats/parser.h"
#include "ir/random_literal.h"
#include "ir/status.h"
#include "runtime/client.h"
#include "runtime/collectives/communicator.h"

namespace hilo {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int kReplicas = 2;
constexpr int kLayers = 16;
constexpr int kRepeats = 7;
constexpr Seconds kLatency(20e-6);

// In the text, $i is a layer and $j the next.
constexpr char kStart[] = R"(HloModule step
  add {
    a = f32[] parameter(0)
    b = f32[] parameter(1)
    ROOT c = f32[] add(a, b)
  }
  ENTRY main {
    x0 = $X parameter(0)
    zero = f32[] constant(0)
    one = f32[] constant(1)
    ones = $X broadcast(one), dimensions={}
    rate = f32[] constant(0.001)
    rate_w = $W broadcast(rate), dimensions={}
    rate_b = $B broadcast(rate), dimensions={})";
constexpr char kForward[] = R"(
    layer$i = ($W, $B) parameter($j)
    w$i = $W get-tuple-element(layer$i), index=0
    b$i = $B get-tuple-element(layer$i), index=1
    product$i = $X dot(x$i, w$i), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    bias$i = $X broadcast(b$i), dimensions={1}
    z$i = $X add(product$i, bias$i)
    x$j = $X tanh(z$i))";
constexpr char kLoss[] = R"(
    dx$j = $X subtract(x$j, x0))";
constexpr char kBackward[] = R"(
    square$i = $X multiply(x$j, x$j)
    slope$i = $X subtract(ones, square$i)
    dz$i = $X multiply(dx$j, slope$i)
    dx$i = $X dot(dz$i, w$i), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    dw$i = $W dot(x$i, dz$i), lhs_contracting_dims={0}, rhs_contracting_dims={0}
    db$i = $B reduce(dz$i, zero), dimensions={0}, to_apply=add
    sum_w$i = $W all-reduce(dw$i), to_apply=add
    sum_b$i = $B all-reduce(db$i), to_apply=add
    step_w$i = $W multiply(rate_w, sum_w$i)
    step_b$i = $B multiply(rate_b, sum_b$i)
    new_w$i = $W subtract(w$i, step_w$i)
    new_b$i = $B subtract(b$i, step_b$i)
    new$i = ($W, $B) tuple(new_w$i, new_b$i))";

// One step of gradient descent on an autoencoder, 1,024 wide, with a batch of 512 on each replica.
std::string StepText() {
  const auto at = [](const char* lines, int i) {
    return absl::StrReplaceAll(lines, {{"$i", StrCat(i)}, {"$j", StrCat(i + 1)}});
  };
  std::string text = kStart;
  std::vector<std::string> results;
  for (int i = 0; i < kLayers; ++i) {
    text += at(kForward, i);
    results.push_back(StrCat("new", i));
  }
  text += at(kLoss, kLayers - 1);
  for (int i = kLayers - 1; i >= 0; --i) text += at(kBackward, i);
  StrAppend(text, "\nROOT all = (", StrJoin(std::vector<std::string>(kLayers, "($W, $B)"), ", "),
            ") tuple(", StrJoin(results, ", "), ")\n}");
  return absl::StrReplaceAll(
      text, {{"$X", "f32[512,1024]"}, {"$W", "f32[1024,1024]"}, {"$B", "f32[1024]"}});
}

// Without a bandwidth, it carries nothing.
class ModelledLink final : public Communicator {
 public:
  ModelledLink(Communicator& real, std::optional<double> bytes_per_second)
      : Communicator(real.mesh(), real.rank()), real_(real), bytes_per_second_(bytes_per_second) {}

  absl::Status Exchange(std::string_view what, std::span<const Message> sends,
                        std::span<const Message> receives) override {
    if (!bytes_per_second_) return absl::OkStatus();
    HILO_RETURN_IF_ERROR(real_.Exchange(what, sends, receives));
    double bytes = 0;
    for (const Message& message : sends) bytes += static_cast<double>(message.bytes.size());
    std::this_thread::sleep_for(kLatency + Seconds(bytes / *bytes_per_second_));
    return absl::OkStatus();
  }

  absl::StatusOr<Rendezvous> Enter(std::string_view what, Int64Span peers) override {
    return real_.Enter(what, peers);
  }
  absl::Status Check(const Rendezvous& call) override { return real_.Check(call); }
  absl::Status Finish() override { return real_.Finish(); }
  void Abort(const absl::Status& cause) override { real_.Abort(cause); }
  absl::Status failure() override { return real_.failure(); }

 private:
  Communicator& real_;
  const std::optional<double> bytes_per_second_;
};

template <typename T>
T Must(absl::StatusOr<T> value) {
  HILO_CHECK(value.ok(), value.status());
  return *std::move(value);
}

class Step {
 public:
  Step(const Client& client, const Module& source, bool wrapped) : client_(client) {
    const CompileOptions options = {.num_replicas = kReplicas};
    PassManager passes;
    HILO_CHECK(AddPlatformPasses(passes, options).ok());
    passes.AddHook({[=](const PassRun& pass) { return wrapped || pass.name != "async-wrapper"; }});
    const std::unique_ptr<Module> optimized = source.Clone();
    Must(passes.Run(*optimized));
    const Executable executable =
        Must(Executable::Load(Must(EmitStage("executable", source, *optimized, options))));
    for (int rank = 0; rank < kReplicas; ++rank) {
      loaded_.push_back(Must(client.Load(executable, {.device = rank})));
      std::vector<Buffer>& buffers = arguments_.emplace_back();
      for (const Instruction* parameter : source.entry()->parameters()) {
        const uint64_t seed = buffers.empty() ? 1000 + rank : buffers.size();
        for (const Literal& leaf : Must(RandomLiteral(parameter->shape(), seed)).Leaves()) {
          buffers.push_back(Must(client.TransferToDevice(leaf, rank)));
        }
      }
    }
  }

  double Milliseconds(std::optional<double> bytes_per_second) const {
    const auto links = CreateLocalCommunicators({.replicas = kReplicas}, 0);
    std::vector<RankExecution> ranks;
    for (int rank = 0; rank < kReplicas; ++rank) {
      ranks.push_back(
          {.loaded = loaded_[rank],
           .arguments = arguments_[rank],
           .communicator = std::make_shared<ModelledLink>(*links[rank], bytes_per_second)});
    }
    const auto start = std::chrono::steady_clock::now();
    for (const std::vector<Buffer>& results : Must(client_.ExecuteOnRanks(ranks))) {
      HILO_CHECK(results[0].Await().ok(), results[0].Await());
    }
    return 1e3 * Seconds(std::chrono::steady_clock::now() - start).count();
  }

 private:
  const Client& client_;
  std::vector<LoadedExecutable> loaded_;
  std::vector<std::vector<Buffer>> arguments_;
};

void Main() {
  const Client client = Must(Client::Create({.devices = kReplicas, .threads = kReplicas}));
  const std::unique_ptr<Module> source = Must(ParseModule(StepText()));
  const Step blocking(client, *source, /*wrapped=*/false);
  const Step overlapped(client, *source, /*wrapped=*/true);
  std::puts("| Link, Gbit/s | No link, ms | Without the wrapper, ms | With it, ms | Hidden |");
  std::puts("|--:|--:|--:|--:|--:|");
  for (const double gigabits : {2.5, 5.0, 10.0, 25.0}) {
    double alone = INFINITY;
    double without = INFINITY;
    double with = INFINITY;
    for (int i = 0; i < kRepeats; ++i) {
      alone = std::min(alone, blocking.Milliseconds(std::nullopt));
      without = std::min(without, blocking.Milliseconds(gigabits * 1e9 / 8));
      with = std::min(with, overlapped.Milliseconds(gigabits * 1e9 / 8));
    }
    std::printf("| %g | %.1f | %.1f | %.1f | %.0f%% |\n", gigabits, alone, without, with,
                100 * (without - with) / (without - alone));
  }
}

}  // namespace
}  // namespace hilo

int main() { hilo::Main(); }
