// Times commands on the device, by events around each, for a profile.
#ifndef HILO_RUNTIME_GPU_STREAM_TIMER_H_
#define HILO_RUNTIME_GPU_STREAM_TIMER_H_

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/gpu/stream_set.h"
#include "runtime/profile.h"

namespace hilo::gpu {

class StreamTimer {
 public:
  // With no profile it times nothing.
  StreamTimer(StreamSet& streams, std::string_view device, Profile* profile)
      : streams_(streams), device_(device), profile_(profile) {}

  // `issue` puts the command on `slot`. `name` must last until the next Flush.
  absl::Status Time(std::string_view name, int slot, absl::FunctionRef<absl::Status()> issue);
  // Waits for the commands so far, and adds them to the profile.
  absl::Status Flush();

 private:
  struct Span {
    std::string_view name;
    int slot = 0;
    Event start{};
    Event end{};
  };

  absl::StatusOr<double> Retire(Event event);

  StreamSet& streams_;
  std::string_view device_;
  Profile* profile_;
  // One moment on both the device's clock and the profile's.
  Event origin_{};
  double origin_seconds_ = 0;
  std::vector<Span> spans_;
};

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_STREAM_TIMER_H_
