#include "tools/debugger/commands/diverge_modules.h"

#include <memory>
#include <utility>
#include <vector>

#include "ir/status.h"
#include "tools/debugger/miscompile/excerpt.h"
#include "tools/debugger/miscompile/module_comparer.h"
#include "tools/run/json.h"
#include "tools/run/source.h"

namespace hilo::debug {
namespace {

absl::StatusOr<run::Source> Load(run::Request request, const std::string& file) {
  request.file = file;
  HILO_ASSIGN_OR_RETURN(run::Source source, run::LoadSource(request));
  if (source.saved) NoteRecompilation(request, "diverge follows its instructions");
  if (request.compile.num_replicas > 0)
    source.module->header().replica_count = request.compile.num_replicas;
  return source;
}

}  // namespace

absl::StatusOr<Answer> DivergeModules(run::Request request, const std::string& reference_file,
                                      const std::string& output, bool signed_zeros) {
  HILO_ASSIGN_OR_RETURN(const run::Source tested, Load(request, request.file));
  HILO_ASSIGN_OR_RETURN(run::Source loaded, Load(request, reference_file));
  const std::shared_ptr<const Module> reference = std::move(loaded.module);
  HILO_ASSIGN_OR_RETURN(const run::Arguments arguments,
                        run::LoadArguments(request, *reference, reference->mesh().size(),
                                           loaded.arguments ? loaded.arguments : tested.arguments));
  const auto comparer = ModuleComparer::Create(reference, arguments, {request, signed_zeros});
  HILO_RETURN_IF_ERROR(WithContext(comparer.status(), reference_file));
  const absl::StatusOr<ResultChange> result = (*comparer)->Compare(*tested.module);
  HILO_RETURN_IF_ERROR(WithContext(result.status(), request.file));

  std::string headline =
      StrCat(request.file, " agrees with ", reference_file,
             result->change == Change::kNone ? " in every bit." : ", but for rounding.");
  std::string details;
  std::vector<Finding> findings;
  if (IsFault(result->change)) {
    HILO_ASSIGN_OR_RETURN(values::FirstChange first,
                          (*comparer)->FindFirstChange(*reference, *tested.module));
    findings = {FindingOf("divergence", first, *result)};
    headline = StrCat(request.file, " parts from ", reference_file, " at ",
                      NameAndSource(findings[0]), ".");
    details = StrCat(values::DescribeFirstChange(first), "  ", result->description, "\n",
                     Explain(result->change), "\n");
    if (!output.empty()) {
      HILO_RETURN_IF_ERROR(
          SaveExcerpts(output, "", SmallestPair(first, *reference, *tested.module, arguments)));
      StrAppend(details, "The parts that differ are in ", output, " and ", output,
                ".after.hlo, and their inputs are in ", output, ".npz.\n");
    }
  }

  const Json report = {{"findings", ToJson(findings)}, {"verdict", Name(result->change)}};
  Page page(StrCat("hilo-debug diverge ", request.file, " ", reference_file), headline,
            findings.empty() ? Tone::kGood : Tone::kBad);
  if (!details.empty()) page.AddCode(details);
  return Answer{StrCat(headline, "\n", details), [report] { return run::ToFile(report); },
                [page] { return page; }, !findings.empty()};
}

}  // namespace hilo::debug
