#include "tools/cli/process.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <stdexcept>
#include <string>
#include <utility>

#include "ir/str_cat.h"

namespace hilo::cli {
namespace {

// Safe in a signal handler, and with no memory left.
[[noreturn]] void ExitWith(std::string_view message) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  _exit(kExitError);
}

std::atomic<const std::vector<std::string>*> scratch_paths = nullptr;  // For the signal handler.

void OnInterrupt(int) {
  if (const std::vector<std::string>* paths = scratch_paths) {
    for (const std::string& path : *paths) {
      if (unlink(path.c_str()) != 0) rmdir(path.c_str());
    }
  }
  ExitWith("error: interrupted\n");
}

// Hilo catches no exception, so the standard library's all end here, from whichever thread.
[[noreturn]] void OnTerminate() {
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    ExitWith("error: Out of memory on the host\n");
  } catch (const std::length_error&) {
    ExitWith("error: Out of memory on the host: an array is larger than the address space\n");
  } catch (const std::exception& error) {
    ExitWith(StrCat("error: ", error.what(), "\n"));
  }
  std::abort();
}

void PrintLine(const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
  if (!text.ends_with('\n')) std::fputc('\n', stderr);
}

}  // namespace

int RunTool(absl::FunctionRef<int()> body) {
  // With these two signals ignored, the write fails instead, and that failure is reported.
  for (int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  for (int signal : {SIGINT, SIGTERM, SIGHUP}) {
    const auto previous = std::signal(signal, OnInterrupt);
    if (previous == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }
  std::set_terminate(OnTerminate);
  const int status = body();
  if ((std::fflush(stdout) != 0 || std::ferror(stdout)) && status == kExitOk) {
    return Finish(absl::UnavailableError("cannot write to standard output"));
  }
  return status;
}

RemovedOnInterrupt::RemovedOnInterrupt(std::vector<std::string> paths) : paths_(std::move(paths)) {
  scratch_paths = &paths_;
}

RemovedOnInterrupt::~RemovedOnInterrupt() { scratch_paths = nullptr; }

int Finish(const absl::Status& status) {
  if (status.ok()) return kExitOk;
  const std::string_view message = ToStd(status.message());
  const std::string_view first_line = message.substr(0, message.find('\n'));
  const bool labelled =
      first_line.starts_with("error: ") || first_line.find(": error: ") != std::string_view::npos;
  PrintLine(StrCat(labelled ? "" : "error: ", message));
  return kExitError;
}

void Note(std::string_view message) { PrintLine(StrCat("note: ", message, "\n")); }

void Warn(std::string_view message) { PrintLine(StrCat("warning: ", message, "\n")); }

int UsageError(std::string_view message) {
  PrintLine(StrCat("error: ", message, "\nRun with --help for the flags and some examples."));
  return kExitUsage;
}

}  // namespace hilo::cli
