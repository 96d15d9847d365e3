// Open MPI's entry points, opened at run time and typed by its header. Each returns a status.
#ifndef HILO_RUNTIME_COLLECTIVES_MPI_LIBRARY_H_
#define HILO_RUNTIME_COLLECTIVES_MPI_LIBRARY_H_

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <memory>
#include <utility>

#include "runtime/loader/vendor_library.h"

namespace hilo {

#define HILO_MPI_ENTRY(member, name) \
  EntryPoint<decltype(&name)> member { library, #name }

struct MpiLibrary {
  // Fails with a hint if Open MPI is not installed.
  static absl::StatusOr<std::unique_ptr<MpiLibrary>> Open();

  explicit MpiLibrary(VendorLibrary opened) : library(std::move(opened)) {}

  VendorLibrary library;

  // The header's MPI_COMM_WORLD and the like are the addresses of these objects.
  MPI_Comm world = static_cast<MPI_Comm>(library.Find("ompi_mpi_comm_world"));
  MPI_Datatype byte = static_cast<MPI_Datatype>(library.Find("ompi_mpi_byte"));
  MPI_Info no_info = static_cast<MPI_Info>(library.Find("ompi_mpi_info_null"));
  MPI_Errhandler errors_return =
      static_cast<MPI_Errhandler>(library.Find("ompi_mpi_errors_return"));

  HILO_MPI_ENTRY(initialized, MPI_Initialized);
  HILO_MPI_ENTRY(init_thread, MPI_Init_thread);
  HILO_MPI_ENTRY(finalize, MPI_Finalize);
  HILO_MPI_ENTRY(comm_rank, MPI_Comm_rank);
  HILO_MPI_ENTRY(comm_size, MPI_Comm_size);
  HILO_MPI_ENTRY(comm_set_errhandler, MPI_Comm_set_errhandler);
  HILO_MPI_ENTRY(comm_split_type, MPI_Comm_split_type);
  HILO_MPI_ENTRY(comm_group, MPI_Comm_group);
  HILO_MPI_ENTRY(comm_create_group, MPI_Comm_create_group);
  HILO_MPI_ENTRY(comm_dup, MPI_Comm_dup);
  HILO_MPI_ENTRY(group_incl, MPI_Group_incl);
  HILO_MPI_ENTRY(group_free, MPI_Group_free);
  HILO_MPI_ENTRY(isend, MPI_Isend);
  HILO_MPI_ENTRY(irecv, MPI_Irecv);
  HILO_MPI_ENTRY(recv, MPI_Recv);
  HILO_MPI_ENTRY(iprobe, MPI_Iprobe);
  HILO_MPI_ENTRY(testall, MPI_Testall);
  HILO_MPI_ENTRY(ibarrier, MPI_Ibarrier);
  HILO_MPI_ENTRY(ibcast, MPI_Ibcast);
  HILO_MPI_ENTRY(iallgather, MPI_Iallgather);
  HILO_MPI_ENTRY(ialltoallv, MPI_Ialltoallv);
};

#undef HILO_MPI_ENTRY

}  // namespace hilo

#endif  // HILO_RUNTIME_COLLECTIVES_MPI_LIBRARY_H_
