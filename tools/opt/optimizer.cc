#include "tools/opt/optimizer.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "ir/formats/file.h"
#include "ir/formats/printer.h"
#include "ir/status.h"
#include "ir/verifier.h"
#include "passes/memory/rematerialization.h"
#include "tools/cli/process.h"
#include "tools/opt/artifacts.h"

namespace hilo::opt {
namespace {

using Strings = std::vector<std::string>;

void ToStandardError(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

// A module's name may be long, and hold anything.
std::string FileStem(const Module& module) {
  constexpr size_t kLongest = 100;
  std::string stem = module.name().substr(0, kLongest);
  std::ranges::replace_if(stem, [](char c) { return !absl::ascii_isalnum(c) && c != '-'; }, '_');
  return stem;
}

}  // namespace

absl::Status Optimizer::Prepare(const PassRegistry& registry) {
  HILO_RETURN_IF_ERROR(registry.AddPipeline(request_.passes, requested_));
  requested_.MarkOptional();
  if (request_.runs_platform_passes) {
    HILO_RETURN_IF_ERROR(AddPlatformPasses(platform_, request_.compile));
  }
  HILO_ASSIGN_OR_RETURN(const Strings disabled, Resolve(request_.disabled_passes, registry));
  HILO_ASSIGN_OR_RETURN(const Strings printed, Resolve(request_.print_after, registry));
  HILO_RETURN_IF_ERROR(CheckCanDisable(disabled));

  if (request_.time_passes) AddHook(timer_.Hook());
  AddHook(DisablePasses(disabled));
  if (request_.pass_limit) {
    AddHook(LimitPasses({.count = *request_.pass_limit, .only_optional = request_.needs_back_end()},
                        ToStandardError));
  }
  // These come before the verifier, so that they show the module that it refuses.
  if (request_.print_after_all || !printed.empty()) {
    AddHook(PrintAfter(request_.print_after_all ? Strings() : printed, ToStandardError));
  }
  if (request_.print_changed) AddHook(PrintChanges(ToStandardError));
  if (!request_.dump_to.empty()) {
    AddHook({.after = [this](const PassRun& pass, const Module& module, bool changed) {
      return changed ? Dump(module, StrCat("after-", pass.name, ".hlo"), Print(module))
                     : absl::OkStatus();
    }});
  }
  // Only a valid module can run.
  if (request_.verify_each || request_.verify_values) AddHook(VerifyAfterEachPass());
  if (request_.verify_values) AddHook(value_check_.Hook());
  return absl::OkStatus();
}

absl::StatusOr<std::string> Optimizer::Run(const ModuleFile& file) {
  Module& module = *file.module;
  if (request_.compile.num_replicas > 0) {
    module.header().replica_count = request_.compile.num_replicas;
  }
  ApplyModuleFlags(request_.module_flags, module);
  if (request_.verify_values) HILO_RETURN_IF_ERROR(value_check_.Start(module, file.arguments));
  const bool dumps = !request_.dump_to.empty();
  if (dumps) HILO_RETURN_IF_ERROR(Dump(module, "input.hlo", Print(module)));
  HILO_RETURN_IF_ERROR(requested_.Run(module).status());
  if (!request_.verify_each && !request_.passes.empty()) {
    HILO_RETURN_IF_ERROR(WithContext(Verify(module), "a pass broke the module"));
  }
  if (request_.runs_platform_passes) {
    HILO_ASSIGN_OR_RETURN(const Strings notes,
                          SettlePartitions(request_.module_flags, cli::WholeProgram::kPartition,
                                           request_.compile.fast_math, module));
    for (const std::string& note : notes) cli::Note(note);
  }
  const std::unique_ptr<Module> source = request_.needs_back_end() ? module.Clone() : nullptr;
  HILO_RETURN_IF_ERROR(platform_.Run(module).status());
  if (request_.runs_platform_passes && request_.compile.memory_limit > 0) {
    if (const std::string note = RematerializationNote(module); !note.empty()) cli::Note(note);
  }
  HILO_ASSIGN_OR_RETURN(std::string artifact, MakeArtifact(request_, source.get(), module));
  if (dumps) {
    const std::string kind = request_.emit_proto ? "pb" : request_.stage;
    HILO_RETURN_IF_ERROR(Dump(module, StrCat("output.", kind.empty() ? "hlo" : kind), artifact));
  }
  return artifact;
}

// A misspelled name would otherwise do nothing, and mislead whoever is bisecting.
absl::StatusOr<Strings> Optimizer::Resolve(const Strings& names,
                                           const PassRegistry& registry) const {
  Strings resolved;
  for (const std::string& name : names) {
    const auto has_it = [&](const PassManager* passes) {
      return std::ranges::count(passes->Contents(), name, &PassRun::name) > 0;
    };
    const PassDefinition* definition = registry.Find(name);
    if (!definition && !has_it(&requested_) && !has_it(&platform_)) {
      return InvalidArgument("unknown pass '", name, "'; --list-passes shows them all");
    }
    resolved.push_back(definition ? definition->name : name);
  }
  return resolved;
}

absl::Status Optimizer::CheckCanDisable(const Strings& names) const {
  if (!request_.needs_back_end()) return absl::OkStatus();
  for (const PassRun& pass : platform_.Contents()) {
    if (!pass.is_optional && std::ranges::count(names, pass.name) > 0) {
      return InvalidArgument("the stage ", request_.stage, " needs the pass ", pass.name,
                             ", which can be disabled only up to --stage=hlo");
    }
  }
  return absl::OkStatus();
}

void Optimizer::AddHook(const PassHook& hook) {
  requested_.AddHook(hook);
  platform_.AddHook(hook);
}

absl::Status Optimizer::Dump(const Module& module, std::string_view label, std::string_view text) {
  std::error_code error;
  std::filesystem::create_directories(request_.dump_to, error);
  if (error) return InvalidArgument("cannot create ", request_.dump_to, ": ", error.message());
  const std::string number = absl::StrFormat("%04d", dumps_++);
  const std::string path = StrCat(request_.dump_to, '/', FileStem(module), '.', number, '.', label);
  cli::Files files = FilesOf(request_);
  files.Writes("--dump_to", path);
  HILO_RETURN_IF_ERROR(files.Check());
  return WriteFile(path, text);
}

}  // namespace hilo::opt
