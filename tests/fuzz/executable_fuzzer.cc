// The reader of saved executables. Nothing is run: the machine code in a file is trusted.
#include "ir/status.h"
#include "runtime/commands/command_printer.h"
#include "runtime/executable.h"
#include "runtime/saved/codec.h"
#include "runtime/saved/executable.pb.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  hilo::Executable::Load({data, size}).IgnoreError();
  // No mutation would get past the checksum.
  hilo::saved::File file;
  if (!file.ParseFromArray(data, static_cast<int>(size))) return 0;
  const auto program = hilo::DecodeProgram(file.program());
  if (!program.ok()) return 0;
  const auto again = hilo::Executable::Load(hilo::Executable(*program).Save().value());
  HILO_CHECK(again.ok(), again.status().message());
  HILO_CHECK(hilo::PrintCommands(again->program()) == hilo::PrintCommands(*program));
  return 0;
}
