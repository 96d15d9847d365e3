#include "tools/pjrt/suspect.h"

#include <cstdio>
#include <string>
#include <utility>

#include "ir/status.h"
#include "tools/pjrt/watcher.h"

namespace hilo::pjrt {
namespace {

// What a suspect counts for beside its arguments. It bounds the length of a chain of small ones.
constexpr int64_t kBytesOfSuspect = 16 << 10;

// JAX compiles a function of its own once, so the program has the source line of its first call.
void MoveToCallSite(const CallSite& site, debug::Diagnosis& diagnosis) {
  for (std::optional<debug::NonFiniteOrigin>* birth :
       {&diagnosis.origin, &diagnosis.fill, &diagnosis.cause}) {
    if (!*birth) continue;
    (*birth)->place.call_stack = site.call_stack;
    (*birth)->readers.clear();
  }
}

// The traceback of a suspect that is raised later does not show this.
std::string DescribeCaller(const CallSite& site) {
  if (!(site.is_jax_function || site.is_inside_jax) || site.call_stack.empty()) return "";
  const std::string callee = site.library_function.empty() ? "JAX" : site.library_function;
  return StrCat("That was in the call of ", callee, " at ", site.call_stack[0], "\n");
}

std::optional<int64_t> ParameterOf(const std::optional<debug::NonFiniteOrigin>& birth,
                                   debug::Special special) {
  return birth && birth->kind == special ? birth->parameter : std::nullopt;
}

}  // namespace

Suspect::Suspect(Evidence evidence, int64_t most_bytes) : holds_nan_(evidence.run.seen.nan) {
  int64_t bytes = kBytesOfSuspect;
  for (const Buffer& argument : evidence.run.arguments) bytes += argument.shape().byte_size();
  for (const std::shared_ptr<Suspect>& earlier : evidence.of_arguments) {
    if (earlier) bytes += earlier->kept_bytes_;
  }
  kept_bytes_ = bytes;
  evidence_ = std::move(evidence);
  if (bytes > most_bytes) Resolve();
}

const absl::StatusOr<Suspect::Sources>& Suspect::Resolve() {
  const std::scoped_lock lock(mutex_);
  if (evidence_) sources_ = Search(*evidence_);
  evidence_.reset();
  kept_bytes_ = 0;
  return sources_;
}

absl::StatusOr<Suspect::Sources> Suspect::Search(const Evidence& evidence) {
  HILO_ASSIGN_OR_RETURN(debug::Diagnoses found, evidence.watcher->detector().Search(evidence.run));
  Sources sources;
  HILO_ASSIGN_OR_RETURN(sources.nan, Follow(evidence, std::move(found.nan), debug::Special::kNan));
  HILO_ASSIGN_OR_RETURN(sources.inf, Follow(evidence, std::move(found.inf), debug::Special::kInf));
  // The search for an infinity cannot see one that an earlier run has turned into a NaN.
  if (!evidence.run.seen.nan ||
      evidence.watcher->options().inf == debug::DetectOptions::Level::kOff) {
    return sources;
  }
  for (int64_t i = 0; !sources.inf.watcher && i < std::ssize(evidence.of_arguments); ++i) {
    if (!evidence.of_arguments[i] || !evidence.of_arguments[i]->holds_nan_) continue;
    HILO_ASSIGN_OR_RETURN(sources.inf, SourceOfArgument(evidence, i, debug::Special::kInf));
  }
  return sources;
}

// Goes on with the suspect of the argument in which the origin or its cause arrived.
absl::StatusOr<Suspect::Source> Suspect::Follow(const Evidence& evidence,
                                                debug::Diagnosis diagnosis,
                                                debug::Special special) {
  if (!diagnosis.origin) return Source();
  for (const std::optional<debug::NonFiniteOrigin>* birth : {&diagnosis.origin, &diagnosis.cause}) {
    HILO_ASSIGN_OR_RETURN(Source earlier,
                          SourceOfArgument(evidence, ParameterOf(*birth, special), special));
    if (earlier.watcher) return earlier;
  }
  Source own = {.watcher = evidence.watcher};
  const CallSite& site = evidence.call_site;
  if (site.is_jax_function && evidence.watcher->has_one_source_line()) {
    MoveToCallSite(site, diagnosis);
  }
  own.caller = DescribeCaller(site);
  HILO_ASSIGN_OR_RETURN(
      const Source infinity,
      SourceOfArgument(evidence, ParameterOf(diagnosis.cause, debug::Special::kInf),
                       debug::Special::kInf));
  if (infinity.watcher) diagnosis.cause = infinity.diagnosis.origin;
  own.diagnosis = std::move(diagnosis);
  return own;
}

absl::StatusOr<Suspect::Source> Suspect::SourceOfArgument(const Evidence& evidence,
                                                          std::optional<int64_t> argument,
                                                          debug::Special special) {
  if (!argument || *argument >= std::ssize(evidence.of_arguments)) return Source();
  const std::shared_ptr<Suspect>& earlier = evidence.of_arguments[*argument];
  if (!earlier) return Source();
  const absl::StatusOr<Sources>& sources = earlier->Resolve();
  HILO_RETURN_IF_ERROR(sources.status());
  return special == debug::Special::kNan ? sources->nan : sources->inf;
}

absl::Status Suspect::Raise() {
  const absl::StatusOr<Sources>& sources = Resolve();
  HILO_RETURN_IF_ERROR(sources.status());
  const Source& first = sources->nan.watcher ? sources->nan : sources->inf;
  if (!first.watcher) return absl::OkStatus();
  const Watcher& program = *first.watcher;
  debug::Alert verdict =
      MakeAlert(program.options(), {sources->nan.diagnosis, sources->inf.diagnosis});
  if (!was_raised_.exchange(true)) {
    HILO_RETURN_IF_ERROR(program.WriteReport({.findings = std::move(verdict.findings)}));
  }
  std::string text = StrCat("in ", program.name(), ": ", verdict.text, first.caller);
  if (verdict.fails) {
    text.pop_back();
    return FailedPrecondition(text);
  }
  if (program.TakeWarning()) std::fputs(StrCat("warning: ", text).c_str(), stderr);
  return absl::OkStatus();
}

}  // namespace hilo::pjrt
