#include "runtime/collectives/mpi/library.h"

#include <array>

#include "ir/status.h"

namespace hilo {

absl::StatusOr<std::unique_ptr<MpiLibrary>> MpiLibrary::Open() {
  // Open MPI 3 to 5 have this name. Its plugins find its symbols only if they are global.
  absl::StatusOr<VendorLibrary> library =
      VendorLibrary::Open("", {"libmpi.so.40"}, /*global=*/true);
  if (!library.ok()) {
    return FailedPrecondition("--collectives=mpi needs Open MPI: ", library.status().message(),
                              "\n  note: on Debian, install openmpi-bin");
  }
  const auto get_text =
      reinterpret_cast<decltype(&MPI_Error_string)>(library->Find("MPI_Error_string"));
  library->describe = [get_text](const char* call, int result) {
    std::array<char, MPI_MAX_ERROR_STRING> text = {};
    int length = 0;
    get_text(result, text.data(), &length);
    return Internal(call, ": ", std::string_view(text.data(), length));
  };
  auto table = std::make_unique<MpiLibrary>(*std::move(library));
  HILO_RETURN_IF_ERROR(table->library.Complete());
  return table;
}

}  // namespace hilo
