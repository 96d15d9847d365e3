#include "runtime/checks/check_insertion.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/status.h"
#include "runtime/checks/splice.h"
#include "runtime/commands/command_origin.h"

namespace hilo {
namespace {

namespace record = check_record;

constexpr size_t kCondition = 0;  // The children of a loop.
constexpr size_t kBody = 1;
constexpr int64_t kWordBytes = 8;
constexpr int64_t kManyRuns = int64_t{1} << 30;  // Counts of runs saturate here.
constexpr int64_t kAssumedTrips = 1 << 17;       // Of a loop whose count is not known.

// A smaller accumulator is checked as an input in every trip, which makes the log easier to read.
// The size was chosen, not measured.
constexpr int64_t kLeastAccumulatorBytes = 64 << 10;

// Slices that do not overlap, each with a number.
class SliceMap {
 public:
  std::optional<int32_t> Find(const BufferSlice& slice) const {
    const auto found = entries_.find({slice.allocation, slice.offset});
    if (found == entries_.end() || found->second.slice != slice) return std::nullopt;
    return found->second.number;
  }

  bool Overlaps(const BufferSlice& slice) const { return FindOverlap(slice) != entries_.end(); }

  // Erases all that overlaps `slice`, and returns the range that they and it cover.
  BufferSlice Erase(const BufferSlice& slice) {
    int64_t begin = slice.offset;
    int64_t end = slice.offset + slice.size;
    for (auto it = FindOverlap(slice); it != entries_.end(); it = FindOverlap(slice)) {
      begin = std::min(begin, it->second.slice.offset);
      end = std::max(end, it->second.slice.offset + it->second.slice.size);
      entries_.erase(it);
    }
    return {slice.allocation, begin, end - begin};
  }

  void Replace(const BufferSlice& slice, int32_t number) {
    Erase(slice);
    if (slice.size > 0) entries_[{slice.allocation, slice.offset}] = {slice, number};
  }

  void Merge(const BufferSlice& slice) { Replace(Erase(slice), 0); }

 private:
  struct Entry {
    BufferSlice slice;
    int32_t number = 0;
  };
  using Entries = std::map<std::pair<int32_t, int64_t>, Entry>;

  Entries::const_iterator FindOverlap(const BufferSlice& slice) const {
    auto last = entries_.lower_bound({slice.allocation, slice.offset + slice.size});
    if (last == entries_.begin()) return entries_.end();
    return (--last)->second.slice.Overlaps(slice) ? last : entries_.end();
  }

  Entries entries_;
};

// Commands that all run equally often.
struct Scope {
  Int64s loops;
  BufferSlice trips;  // A word for each of `loops`.
  int64_t runs = 1;
  // For each kind, the site that has checked what a slice now holds.
  std::array<SliceMap, 2> checked;
};

struct Writes {
  SliceMap any;
  SliceMap several;  // By more than one command.
  SliceMap whole;    // All but the updates whose slices are read back and checked.
};

// A buffer of a command.
struct CheckedBuffer {
  const Command* command;
  CheckRole role;
  int32_t number;  // Among those of its role.
  ShapedSlice buffer;
};

bool IsLeaf(const Command& command) {
  return Computes(command) || command.As<CopyCommand>() || command.As<MemsetCommand>();
}

// With a known trip count, a loop's condition does not run.
bool Runs(const Command& parent, size_t child) {
  const auto* loop = parent.As<WhileCommand>();
  return loop == nullptr || !loop->trip_count || (child == kBody && *loop->trip_count > 0);
}

ShapedSlice Words(const BufferSlice& slice) {
  return {slice, Shape(ElementType::kS64, {slice.size / kWordBytes})};
}

class Inserter {
 public:
  Inserter(Program& program, CheckKernels& kernels, const CheckOptions& options,
           CommandFilter accepts)
      : program_(program),
        sites_(program.check_sites),
        kernels_(kernels),
        options_(options),
        accepts_(std::move(accepts)),
        log_(static_cast<int32_t>(program.allocations.size())) {
    for (const auto& [copy, update] : options.read_backs) is_update_accepted_[update] = false;
    Walk(program.root, [&](const Command& command) {
      const auto update = is_update_accepted_.find(command.name);
      if (update != is_update_accepted_.end()) update->second |= accepts_(command);
      return absl::OkStatus();
    }).IgnoreError();
    if (program.options.float_check) kinds_.push_back(CheckKind::kFloat);
    if (program.options.checksums) kinds_.push_back(CheckKind::kChecksum);
  }

  void Run() && {
    SpliceCommands(program_.root, VisitorFor({.trips = {log_}}));
    SetCapacities();
    PlaceRecords();
  }

 private:
  SpliceVisitor VisitorFor(Scope scope) {
    return VisitorFor(std::make_shared<Scope>(std::move(scope)));
  }

  SpliceVisitor VisitorFor(const std::shared_ptr<Scope>& scope) {
    return [this, scope](const Command& command) {
      if (IsLeaf(command)) return CheckLeaf(command, *scope);
      if (command.As<WhileCommand>()) return EnterLoop(command, *scope);
      if (command.As<ConditionalCommand>()) return EnterBranches(command, *scope);
      return EnterChildren(command, VisitorFor(scope));
    };
  }

  Splice CheckLeaf(const Command& command, Scope& scope) {
    Splice splice;
    for (const CheckedBuffer& input : BuffersToCheck(command, CheckRole::kInput)) {
      if (!hoisted_.contains({&command, input.number})) Check(input, scope, splice.before);
    }
    ForgetWrites(command, scope);
    for (const CheckedBuffer& output : BuffersToCheck(command, CheckRole::kOutput)) {
      Check(output, scope, splice.after);
    }
    return splice;
  }

  // A branch may not run, so nothing outside it can share the record of a check within it.
  Splice EnterBranches(const Command& conditional, Scope& outer) {
    ForgetWrites(conditional, outer);
    Splice splice;
    for (size_t i = 0; i < conditional.children.size(); ++i) {
      splice.entered.push_back({i, VisitorFor({outer.loops, outer.trips, outer.runs})});
    }
    return splice;
  }

  // Each loop has counters of its own for all the loops around it, since another may run beside it.
  Splice EnterLoop(const Command& loop, Scope& outer) {
    Splice splice;
    HoistInputs(loop, FindWrites(loop), outer, splice.before);
    ForgetWrites(loop, outer);  // What was just checked may be one of them.
    const int64_t trips = loop.As<WhileCommand>()->trip_count.value_or(kAssumedTrips);
    const Scope inner = {
        .loops = Concatenated(outer.loops, {std::ssize(sites_)}),
        .trips = Allocate(outer.trips.size + kWordBytes),
        .runs = std::min(outer.runs * std::clamp<int64_t>(trips, 1, kManyRuns), kManyRuns)};
    if (!outer.loops.empty()) {
      const BufferSlice target = {log_, inner.trips.offset, outer.trips.size};
      splice.before.push_back({CopyCommand{Words(outer.trips), Words(target)}, {}, "copy-trips"});
    }
    const ShapedSlice counter = Words({log_, inner.trips.offset + outer.trips.size, kWordBytes});
    splice.before.push_back({MemsetCommand{counter}, {}, "first-trip"});
    if (Runs(loop, kCondition)) splice.entered.push_back({kCondition, VisitorFor(inner)});
    if (Runs(loop, kBody)) {
      const Command count = {
          KernelCommand{kernels_.CountTrip(), {BufferUse::Write(counter)}}, {}, "next-trip"};
      splice.entered.push_back({kBody, VisitorFor(inner), {count}});
    }
    return splice;
  }

  // Whether each trip finds in `slice` what `command` left there in the one before.
  static bool Accumulates(const Command& command, const BufferSlice& slice, const Writes& writes) {
    return slice.size >= kLeastAccumulatorBytes && !writes.several.Overlaps(slice) &&
           std::ranges::any_of(command.buffer_uses(), [&](const BufferUse& use) {
             return use.access == Access::kWrite && use.slice == slice;
           });
  }

  // Checks, ahead of `loop`, the inputs that need no check in every trip. Those in a branch stay
  // there, since it may never be taken.
  void HoistInputs(const Command& loop, const Writes& writes, Scope& outer,
                   std::vector<Command>& out) {
    std::vector<const Command*> pending = {&loop};
    while (!pending.empty()) {
      const Command& command = *pending.back();
      pending.pop_back();
      if (IsLeaf(command)) {
        for (const CheckedBuffer& input : BuffersToCheck(command, CheckRole::kInput)) {
          const BufferSlice& slice = input.buffer.slice;
          if (writes.whole.Overlaps(slice) && !Accumulates(command, slice, writes)) continue;
          if (hoisted_.emplace(&command, input.number).second) Check(input, outer, out);
        }
      } else if (!command.As<ConditionalCommand>()) {
        const std::vector<Command>& children = command.children;
        for (size_t i = children.size(); i-- > 0;) {
          const bool has_later_launch =
              i + 1 < children.size() && AreOneCommand(children[i], children[i + 1]);
          if (Runs(command, i) && !has_later_launch) pending.push_back(&children[i]);
        }
      }
    }
  }

  // Drops the earlier checks of all that `command` writes, at any depth.
  static void ForgetWrites(const Command& command, Scope& scope) {
    Walk(command, [&](const Command& nested) {
      for (const BufferUse& use : nested.buffer_uses()) {
        if (use.access == Access::kRead) continue;
        for (SliceMap& checked : scope.checked) checked.Erase(use.slice);
      }
      return absl::OkStatus();
    }).IgnoreError();
  }

  Writes FindWrites(const Command& loop) const {
    Writes writes;
    Walk(loop, [&](const Command& nested) {
      std::optional<BufferSlice> sliced = UpdatedArray(nested);
      if (sliced && !is_update_accepted_.at(nested.name)) sliced.reset();
      for (const BufferUse& use : nested.buffer_uses()) {
        if (use.access == Access::kRead) continue;
        if (writes.any.Overlaps(use.slice)) writes.several.Merge(use.slice);
        writes.any.Merge(use.slice);
        if (use.slice != sliced) writes.whole.Merge(use.slice);
      }
      return absl::OkStatus();
    }).IgnoreError();
    return writes;
  }

  // The array that `command` updates, if it is an update whose slice is read back.
  std::optional<BufferSlice> UpdatedArray(const Command& command) const {
    if (!command.As<KernelCommand>() || !is_update_accepted_.contains(command.name)) {
      return std::nullopt;
    }
    const auto size = [](const BufferUse& use) { return use.slice.size; };
    return std::ranges::max(command.buffer_uses(), {}, size).slice;
  }

  // A read-back stands for its update's output, so the filter judges the update.
  bool IsChecked(const Command& command, CheckRole role) const {
    const auto read_back = options_.read_backs.find(command.name);
    if (read_back == options_.read_backs.end()) return accepts_(command);
    return role == CheckRole::kOutput && is_update_accepted_.at(read_back->second);
  }

  std::vector<CheckedBuffer> BuffersToCheck(const Command& command, CheckRole role) const {
    std::vector<CheckedBuffer> buffers;
    if (!IsChecked(command, role)) return buffers;
    const BufferUses uses = command.buffer_uses();
    const std::optional<BufferSlice> sliced = UpdatedArray(command);
    int32_t number = 0;
    for (const auto& [slice, shape, access] : uses) {
      if (access == Access::kScratch ||
          (access == Access::kWrite) != (role == CheckRole::kOutput)) {
        continue;
      }
      if (shape.is_array() && slice != sliced) {
        buffers.push_back({&command, role, number, {slice, shape}});
      }
      ++number;
    }
    return buffers;
  }

  void Check(const CheckedBuffer& checked_buffer, Scope& scope, std::vector<Command>& out) {
    const auto& [slice, shape] = checked_buffer.buffer;
    bool has_float_kernel = false;
    for (const CheckKind kind : kinds_) {
      if (kind == CheckKind::kFloat && !IsFloat(ComponentType(shape.type()))) continue;
      const auto number = static_cast<int32_t>(sites_.size());
      sites_.push_back(SiteFor(checked_buffer, kind, scope));
      SliceMap& checked = scope.checked[static_cast<int>(kind)];
      const std::optional<int32_t> earlier = checked.Find(slice);
      const bool shares = earlier && sites_[*earlier].shape.type() == shape.type();
      owners_.push_back(shares ? *earlier : number);
      if (shares) continue;
      checked.Replace(slice, number);
      if (has_float_kernel && kernels_.CanCheckBoth(shape)) {
        paired_.insert(number - 1);
        out.back().name = StrCat("float-check+checksum:", checked_buffer.command->name);
        continue;
      }
      has_float_kernel = kind == CheckKind::kFloat;
      out.push_back({CheckCommand{kind, checked_buffer.buffer, number, {}, {}, Words(scope.trips)},
                     {},
                     StrCat(kind == CheckKind::kFloat ? "float-check:" : "checksum:",
                            checked_buffer.command->name)});
    }
  }

  // Until SetCapacities, a site's capacity is its number of runs.
  CheckSite SiteFor(const CheckedBuffer& checked_buffer, CheckKind kind, const Scope& scope) const {
    CheckSite site = {.kind = kind,
                      .role = checked_buffer.role,
                      .buffer = checked_buffer.number,
                      .shape = checked_buffer.buffer.shape.WithoutLayouts(),
                      .command = checked_buffer.command->name,
                      .loops = scope.loops,
                      .capacity = scope.runs};
    if (const auto it = options_.read_backs.find(site.command); it != options_.read_backs.end()) {
      site.command = it->second;
    }
    const Origin* origin =
        OriginOfOutput(*checked_buffer.command,
                       checked_buffer.role == CheckRole::kOutput ? checked_buffer.number : 0);
    if (origin != nullptr)
      site.place = SourcePlaceOf(*origin, program_.source->header().stack_frames);
    return site;
  }

  // Divides the log among the checksums. Those that run least often get all the entries that they
  // need, and the others get equal shares of what is left.
  void SetCapacities() {
    std::vector<CheckSite*> checksums;
    for (size_t i = 0; i < sites_.size(); ++i) {
      CheckSite& site = sites_[i];
      if (site.kind == CheckKind::kFloat) {
        const int64_t history = std::min(site.capacity, record::kHistoryEntries);
        site.capacity = record::kFloatEntries + (site.loops.empty() ? 0 : history);
      } else if (owners_[i] == i) {
        checksums.push_back(&site);
      }
    }
    std::ranges::sort(checksums, {},
                      [](CheckSite* site) { return std::pair(site->capacity, site); });
    int64_t bytes_left = options_.checksum_bytes;
    int64_t sites_left = std::ssize(checksums);
    for (CheckSite* site : checksums) {
      const int64_t entry_bytes =
          kWordBytes * record::EntryWords(site->kind, std::ssize(site->loops));
      site->capacity =
          std::clamp<int64_t>(bytes_left / sites_left-- / entry_bytes, 1, site->capacity);
      bytes_left -= site->capacity * entry_bytes;
    }
  }

  // The two records of one kernel stay side by side.
  bool IsWithSmallRecords(int32_t site) const {
    const int32_t other = site + paired_.contains(site) - paired_.contains(site - 1);
    return record::IsSmall(sites_[site]) && record::IsSmall(sites_[other]);
  }

  void GiveRecordAndKernel(CheckCommand& check) {
    const CheckSite& site = sites_[check.site];
    const CheckSite* checksum = paired_.contains(check.site) ? &sites_[check.site + 1] : nullptr;
    const int64_t bytes = record::Bytes(site) + (checksum ? record::Bytes(*checksum) : 0);
    check.record = Words({log_, site.offset, bytes});
    check.launch = checksum ? kernels_.CheckBoth(site, *checksum) : kernels_.Check(site);
  }

  // Gives each site its record, and makes the program clear the records before it starts.
  void PlaceRecords() {
    std::vector<Command> clears;
    const auto clear = [&](int64_t offset, int64_t bytes) {
      if (bytes == 0) return;
      clears.push_back({MemsetCommand{Words({log_, offset, bytes})}, {}, "clear-log"});
    };
    for (const bool small : {true, false}) {
      for (size_t i = 0; i < sites_.size(); ++i) {
        if (owners_[i] != i || IsWithSmallRecords(i) != small) continue;
        sites_[i].offset = Allocate(record::Bytes(sites_[i])).offset;
        if (!small) clear(sites_[i].offset, kWordBytes * record::kHeaderWords);
      }
      if (small) clear(0, log_bytes_);
    }
    for (size_t i = 0; i < sites_.size(); ++i) {
      sites_[i].offset = sites_[owners_[i]].offset;
      sites_[i].capacity = sites_[owners_[i]].capacity;
    }
    WalkMutable(program_.root, [&](Command& command) {
      if (auto* check = std::get_if<CheckCommand>(&command.kind)) GiveRecordAndKernel(*check);
      return absl::OkStatus();
    }).IgnoreError();
    program_.root.children.insert(program_.root.children.begin(), clears.begin(), clears.end());
    program_.allocations.push_back(
        {.kind = Allocation::Kind::kCheckLog, .size = log_bytes_, .name = "checks"});
  }

  BufferSlice Allocate(int64_t bytes) {
    return {log_, std::exchange(log_bytes_, log_bytes_ + bytes), bytes};
  }

  Program& program_;
  std::vector<CheckSite>& sites_;
  CheckKernels& kernels_;
  const CheckOptions& options_;
  const CommandFilter accepts_;
  const int32_t log_;  // Its allocation.
  std::vector<CheckKind> kinds_;
  absl::flat_hash_map<std::string, bool> is_update_accepted_;  // Of those that are read back.
  int64_t log_bytes_ = 0;
  std::vector<int32_t> owners_;          // For each site, the one whose kernel fills its record.
  absl::flat_hash_set<int32_t> paired_;  // Float checks whose kernel fills the next site's too.

  // Inputs that were checked before their loop, by their command and their number.
  absl::flat_hash_set<std::pair<const Command*, int32_t>> hoisted_;
};

}  // namespace

absl::Status InsertChecks(Program& program, CheckKernels& kernels, const CheckOptions& options) {
  HILO_ASSIGN_OR_RETURN(
      CommandFilter accepts,
      MakeCommandFilter(program.options.check_filter, program.source->header().stack_frames));
  Inserter(program, kernels, options, std::move(accepts)).Run();
  return absl::OkStatus();
}

}  // namespace hilo
