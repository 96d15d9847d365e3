// A check log as a file. check_log.proto has the format.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "ir/formats/text/shape_text.h"
#include "ir/status.h"
#include "runtime/checks/check_log.h"
#include "runtime/checks/check_log.pb.h"

namespace hilo {
namespace {

constexpr char kFormat[] = "hilo check log";
constexpr uint32_t kFormatVersion = 1;
constexpr size_t kMostBytes = std::numeric_limits<int>::max();  // That protobuf can handle.

void Encode(const CheckSite& site, check_log::Site& out) {
  out.set_is_checksum(site.kind == CheckKind::kChecksum);
  out.set_is_input(site.role == CheckRole::kInput);
  out.set_buffer(site.buffer);
  out.set_type(std::string(Name(site.shape.type())));
  out.mutable_dimensions()->Add(site.shape.dimensions().begin(), site.shape.dimensions().end());
  out.set_command(site.command);
  out.set_instruction(site.place.instruction);
  out.set_computation(site.place.computation);
  out.set_op_name(site.place.op_name);
  out.set_source_file(site.place.source().file);
  out.set_source_line(site.place.source().line);
  out.mutable_loops()->Add(site.loops.begin(), site.loops.end());
  out.set_offset(site.offset);
  out.set_capacity(site.capacity);
}

void Encode(const CheckEntry& entry, check_log::Entry& out) {
  out.set_site(entry.site);
  out.mutable_iterations()->Add(entry.iterations.begin(), entry.iterations.end());
  out.set_nan_count(entry.nan_count);
  out.set_inf_count(entry.inf_count);
  out.set_zero_count(entry.zero_count);
  if (entry.min) out.set_min(*entry.min);
  if (entry.max) out.set_max(*entry.max);
  out.set_xor_word(entry.xor_word);
  out.set_hash(entry.hash);
  out.set_folded_runs(entry.folded_runs);
}

SourcePlace DecodePlace(const check_log::Site& in) {
  SourcePlace place = {in.instruction(), in.computation(), in.op_name()};
  if (!in.source_file().empty()) {
    place.call_stack = {{.file = in.source_file(), .line = in.source_line()}};
  }
  return place;
}

absl::StatusOr<CheckSite> Decode(const check_log::Site& in) {
  const std::optional<ElementType> type = ParseElementType(in.type());
  if (!type || !IsArrayType(*type)) return InvalidArgument("a site has no known type");
  if (!in.is_checksum() && !IsFloat(ComponentType(*type))) {
    return InvalidArgument("a float check is of ", *type);
  }
  const Int64s dimensions(in.dimensions().begin(), in.dimensions().end());
  HILO_RETURN_IF_ERROR(CheckDimensions(*type, dimensions));
  return CheckSite{.kind = in.is_checksum() ? CheckKind::kChecksum : CheckKind::kFloat,
                   .role = in.is_input() ? CheckRole::kInput : CheckRole::kOutput,
                   .buffer = static_cast<int32_t>(in.buffer()),
                   .shape = Shape(*type, dimensions),
                   .command = in.command(),
                   .place = DecodePlace(in),
                   .loops = {in.loops().begin(), in.loops().end()},
                   .offset = in.offset(),
                   .capacity = in.capacity()};
}

absl::StatusOr<CheckEntry> Decode(const check_log::Entry& in, const std::vector<CheckSite>& sites) {
  if (in.site() >= sites.size()) return InvalidArgument("an entry has no site");
  if (in.iterations_size() != std::ssize(sites[in.site()].loops)) {
    return InvalidArgument("an entry does not have one trip for each loop");
  }
  if (std::min({in.nan_count(), in.inf_count(), in.zero_count(), in.folded_runs()}) < 0 ||
      std::ranges::any_of(in.iterations(), [](int64_t trip) { return trip < 0; })) {
    return InvalidArgument("an entry has a negative count");
  }
  if (in.has_min() != in.has_max() || !std::isfinite(in.min()) || !std::isfinite(in.max()) ||
      in.min() > in.max()) {
    return InvalidArgument("an entry's range is not one of finite values");
  }
  return CheckEntry{.site = static_cast<int32_t>(in.site()),
                    .iterations = {in.iterations().begin(), in.iterations().end()},
                    .nan_count = in.nan_count(),
                    .inf_count = in.inf_count(),
                    .zero_count = in.zero_count(),
                    .min = in.has_min() ? std::optional(in.min()) : std::nullopt,
                    .max = in.has_max() ? std::optional(in.max()) : std::nullopt,
                    .xor_word = in.xor_word(),
                    .hash = in.hash(),
                    .folded_runs = in.folded_runs()};
}

absl::StatusOr<CheckLog> Decode(const check_log::Log& in) {
  if (in.format_version() == 0) return InvalidArgument("it has no format version");
  if (in.site_count() != in.sites_size() || in.entry_count() != in.entries_size()) {
    return InvalidArgument("it has ", in.sites_size(), " of ", in.site_count(), " sites and ",
                           in.entries_size(), " of ", in.entry_count(), " entries");
  }
  auto sites = std::make_shared<std::vector<CheckSite>>();
  for (const check_log::Site& site : in.sites()) {
    HILO_ASSIGN_OR_RETURN(sites->emplace_back(), Decode(site));
  }
  CheckLog log = {.sites = std::move(sites)};
  for (const check_log::Entry& entry : in.entries()) {
    HILO_ASSIGN_OR_RETURN(log.entries.emplace_back(), Decode(entry, *log.sites));
  }
  return log;
}

}  // namespace

absl::StatusOr<std::string> CheckLog::Save() const {
  check_log::Log out;
  out.set_format(kFormat);
  out.set_format_version(kFormatVersion);
  out.set_site_count(sites->size());
  out.set_entry_count(entries.size());
  for (const CheckSite& site : *sites) Encode(site, *out.add_sites());
  for (const CheckEntry& entry : entries) Encode(entry, *out.add_entries());
  if (out.ByteSizeLong() > kMostBytes) {
    return ResourceExhausted("the check log is over 2 GiB; narrow it with --check_filter");
  }
  return out.SerializeAsString();
}

bool CheckLog::IsLog(std::string_view bytes) {
  check_log::Log start;
  start.set_format(kFormat);
  return bytes.starts_with(start.SerializeAsString());
}

absl::StatusOr<CheckLog> CheckLog::Load(std::string_view bytes) {
  if (!IsLog(bytes)) {
    return InvalidArgument(
        "this is not a check log; --float_check=LOG and --checksums=LOG make one");
  }
  check_log::Log in;
  const bool parses =
      bytes.size() <= kMostBytes && in.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  if (in.format_version() > kFormatVersion) {
    return FailedPrecondition("the check log has format version ", in.format_version(),
                              ", and this release reads up to ", kFormatVersion);
  }
  absl::StatusOr<CheckLog> log =
      parses ? Decode(in) : InvalidArgument("it is cut short or garbled");
  HILO_RETURN_IF_ERROR(WithContext(log.status(), "the check log is damaged"));
  return log;
}

}  // namespace hilo
