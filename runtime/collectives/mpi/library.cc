#include "runtime/collectives/mpi/library.h"

#include <array>
#include <cstdlib>

#include "ir/status.h"

namespace hilo {
namespace {

using Opened = absl::StatusOr<std::unique_ptr<MpiLibrary>>;

// Over MPI_MAX_ERROR_STRING, which is 256 in Open MPI, and 512 or 1,024 in MPICH's relatives.
constexpr size_t kErrorTextBytes = 4096;

Opened BindEntryPoints(const MpiConstants& constants, VendorLibrary library) {
  const auto get_text =
      reinterpret_cast<int (*)(int, char*, int*)>(library.Find("MPI_Error_string"));
  library.describe = [get_text](const char* call, int result) {
    std::array<char, kErrorTextBytes> text = {};
    int length = 0;
    get_text(result, text.data(), &length);
    return Internal(call, ": ", std::string_view(text.data(), length));
  };
  auto table = std::make_unique<MpiLibrary>(constants, std::move(library));
  HILO_RETURN_IF_ERROR(table->library.Complete());
  return table;
}

// Open MPI 3 to 5 have this name. Its plugins find its symbols only if they are global. The handles
// that its header names are the addresses of objects.
Opened OpenOpenMpi() {
  HILO_ASSIGN_OR_RETURN(VendorLibrary library,
                        VendorLibrary::Open("", {"libmpi.so.40"}, /*global=*/true));
  const auto object = [&](const char* name) {
    return std::bit_cast<MpiHandle>(library.Find(name));
  };
  const MpiConstants constants = {.world = object("ompi_mpi_comm_world"),
                                  .byte = object("ompi_mpi_byte"),
                                  .no_info = object("ompi_mpi_info_null"),
                                  .errors_return = object("ompi_mpi_errors_return"),
                                  .any_source = -1,
                                  .shared_memory_split = 0,
                                  .in_place = reinterpret_cast<void*>(1),
                                  .ignore_status = nullptr};
  return BindEntryPoints(constants, std::move(library));
}

// The second name is Debian's. The numbers are those of MPICH's mpi.h.
Opened OpenMpich() {
  HILO_ASSIGN_OR_RETURN(
      VendorLibrary library,
      VendorLibrary::Open("", {"libmpi.so.12", "libmpich.so.12"}, /*global=*/true));
  const MpiConstants constants = {.world = MpiHandle{0x44000000},
                                  .byte = MpiHandle{0x4c00010d},
                                  .no_info = MpiHandle{0x1c000000},
                                  .errors_return = MpiHandle{0x54000001},
                                  .any_source = -2,
                                  .shared_memory_split = 1,
                                  .in_place = reinterpret_cast<void*>(-1),
                                  .ignore_status = reinterpret_cast<void*>(1)};
  return BindEntryPoints(constants, std::move(library));
}

// Under the launcher of one MPI, the library of the other would make each process a job of its own.
// Open MPI's mpirun sets the first variable, and MPICH's sets the second. Under `srun --mpi=pmix`
// either may be the right one.
Opened OpenForLauncher() {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr) return OpenOpenMpi();
  const bool prefers_mpich = std::getenv("PMI_SIZE") != nullptr;
  Opened first = prefers_mpich ? OpenMpich() : OpenOpenMpi();
  const bool is_under_mpich = prefers_mpich && std::getenv("SLURM_STEP_ID") == nullptr;
  if (first.ok() || is_under_mpich) return first;
  Opened second = prefers_mpich ? OpenOpenMpi() : OpenMpich();
  if (second.ok()) return second;
  return FailedPrecondition(first.status().message(), "; ", second.status().message());
}

}  // namespace

Opened MpiLibrary::Open() {
  Opened library = OpenForLauncher();
  if (library.ok()) return library;
  return FailedPrecondition(
      "running in several processes needs Open MPI or MPICH: ", library.status().message(),
      "\n  note: on Debian, install openmpi-bin or mpich; for another MPI, ",
      "put its library on LD_LIBRARY_PATH");
}

}  // namespace hilo
