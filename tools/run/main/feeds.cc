#include "tools/run/main/feeds.h"

#include <algorithm>
#include <span>
#include <utility>

#include "ir/formats/npz_ranks.h"
#include "ir/host_transfers.h"
#include "ir/status.h"
#include "tools/cli/process.h"

namespace hilo::run {
namespace {

std::string ArrayName(size_t number) { return StrCat("arr_", number); }

// The arrays as arr_0, arr_1 and so on, whatever their order in the file.
absl::StatusOr<std::vector<NamedArray>> ReadInOrder(const std::string& path) {
  HILO_ASSIGN_OR_RETURN(std::vector<NamedArray> arrays, ReadArrays(path));
  std::ranges::sort(arrays, {},
                    [](const NamedArray& x) { return std::pair(x.name.size(), x.name); });
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].name != ArrayName(i))
      return InvalidArgument(path, " has no array ", ArrayName(i));
  }
  return arrays;
}

}  // namespace

void Feeds::AddFlags(cli::Flags& flags) {
  flags.Add("infeed", &infeed_path_, "IN.npz", "The arrays that infeed and recv take, in order");
  flags.Add("outfeed", &outfeed_path_, "OUT.npz", "Saves the arrays of outfeed and send, in order");
}

absl::Status Feeds::Connect(const Module& module, int64_t ranks, bool reruns, Request& request) {
  if (!HasHostTransfers(module)) {
    if (infeed_path_.empty() && outfeed_path_.empty()) return absl::OkStatus();
    return InvalidArgument(
        "--infeed and --outfeed are for a module that has transfers with the host, and ",
        module.name(), " has none");
  }
  if (ranks > 1)
    return Unimplemented("files can stand for the host of one rank, and ", module.name(), " has ",
                         ranks);
  if (reruns) {
    return Unimplemented(
        "a module that has transfers with the host cannot run again, as "
        "--reference_platform, --detect_nan and --detect_inf need; --float_check works");
  }
  cli::Files files = FilesOf(request);
  files.Reads("the file of --infeed", infeed_path_);
  files.Writes("--outfeed", outfeed_path_);
  HILO_RETURN_IF_ERROR(files.Check());
  if (!infeed_path_.empty()) {
    HILO_ASSIGN_OR_RETURN(incoming_, ReadInOrder(infeed_path_));
  }
  const HostCall take = [this](const CustomCallArguments& call) { return Take(call); };
  const HostCall add = [this](const CustomCallArguments& call) { return Add(call); };
  for (const auto& [target, call] :
       {std::pair(kInfeedTarget, take), std::pair(kHostRecvTarget, take),
        std::pair(kOutfeedTarget, add), std::pair(kHostSendTarget, add)}) {
    HILO_RETURN_IF_ERROR(
        request.client.custom_calls.RegisterHostCall(target, request.compile.platform, call));
  }
  return absl::OkStatus();
}

absl::Status Feeds::Take(const CustomCallArguments& call) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [data, shape] : call.results) {
    if (!shape.is_array()) continue;
    if (infeed_path_.empty())
      return InvalidArgument("the module wants ", shape, " from the host; give --infeed=IN.npz");
    if (taken_ == incoming_.size()) {
      return InvalidArgument("the module wants ", shape, " from the host, and has taken all ",
                             taken_, " arrays of ", infeed_path_);
    }
    const NamedArray array = {ArrayName(0), std::move(incoming_[taken_].value),
                              incoming_[taken_].is_void};
    const NamedShape wanted = {"the transfer", shape};
    const auto matched = MatchArguments(std::span(&array, 1), std::span(&wanted, 1), 1);
    if (!matched.ok()) {
      return InvalidArgument("the module wants ", shape, " from the host, but ", ArrayName(taken_),
                             " of ", infeed_path_, " is ", array.value.shape());
    }
    std::ranges::copy((*matched)[0][0].bytes(), static_cast<std::byte*>(data));
    ++taken_;
  }
  return absl::OkStatus();
}

absl::Status Feeds::Add(const CustomCallArguments& call) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [data, shape] : call.operands) {
    if (!shape.is_array()) continue;
    if (outfeed_path_.empty())
      return InvalidArgument("the module gives ", shape, " to the host; give --outfeed=OUT.npz");
    const std::span bytes(static_cast<const std::byte*>(data), shape.byte_size());
    HILO_ASSIGN_OR_RETURN(Literal array, Literal::FromBytes(shape, bytes));
    outgoing_.push_back(std::move(array));
  }
  return absl::OkStatus();
}

absl::Status Feeds::Finish() const {
  if (taken_ < incoming_.size()) {
    cli::Warn(StrCat("the module took only ", taken_, " of the ", incoming_.size(), " arrays of ",
                     infeed_path_));
  }
  return outfeed_path_.empty() ? absl::OkStatus()
                               : WriteNpz(outfeed_path_, Literal::Tuple(outgoing_));
}

}  // namespace hilo::run
