// The entry points of an MPI library, opened at run time. Each returns a status.
//
// MPI has two binary interfaces: Open MPI's, and that of MPICH, which Intel MPI, MVAPICH and Cray's
// MPI share. Their functions have the same parameters, and differ in the values of the constants
// and in the type of a handle: a pointer in Open MPI, and an int in MPICH.
#ifndef HILO_RUNTIME_COLLECTIVES_MPI_LIBRARY_H_
#define HILO_RUNTIME_COLLECTIVES_MPI_LIBRARY_H_

#include <bit>
#include <cstdint>
#include <memory>
#include <utility>

#include "runtime/loader/vendor_library.h"

namespace hilo {

// A communicator, group, request or the like, of either interface. On x86-64 and AArch64 Linux an
// int argument takes the low half of the register or stack slot that a pointer would fill. MPICH
// also writes only the low half of a handle, so one must start as zero, and cannot be in an array.
enum class MpiHandle : intptr_t {};
static_assert(std::endian::native == std::endian::little && sizeof(MpiHandle) == 8);

struct MpiConstants {
  static constexpr int kThreadSerialized = 2;

  MpiHandle world{};
  MpiHandle byte{};
  MpiHandle no_info{};
  MpiHandle errors_return{};
  int any_source = 0;
  int shared_memory_split = 0;  // MPI_COMM_TYPE_SHARED
  const void* in_place = nullptr;
  void* ignore_status = nullptr;
};

#define HILO_MPI_ENTRY(member, name, ...) \
  EntryPoint<int (*)(__VA_ARGS__)> member { library, name }

struct MpiLibrary : MpiConstants {
  using Comm = MpiHandle;
  using Group = MpiHandle;
  using Request = MpiHandle;
  using Type = MpiHandle;

  // Prefers the MPI whose launcher started this process. Fails with a hint if there is none.
  static absl::StatusOr<std::unique_ptr<MpiLibrary>> Open();

  MpiLibrary(const MpiConstants& constants, VendorLibrary opened)
      : MpiConstants(constants), library(std::move(opened)) {}

  VendorLibrary library;

  HILO_MPI_ENTRY(initialized, "MPI_Initialized", int*);
  HILO_MPI_ENTRY(init_thread, "MPI_Init_thread", int*, char***, int, int*);
  HILO_MPI_ENTRY(finalize, "MPI_Finalize", void);
  HILO_MPI_ENTRY(comm_rank, "MPI_Comm_rank", Comm, int*);
  HILO_MPI_ENTRY(comm_size, "MPI_Comm_size", Comm, int*);
  HILO_MPI_ENTRY(comm_set_errhandler, "MPI_Comm_set_errhandler", Comm, MpiHandle);
  HILO_MPI_ENTRY(comm_split_type, "MPI_Comm_split_type", Comm, int, int, MpiHandle, Comm*);
  HILO_MPI_ENTRY(comm_group, "MPI_Comm_group", Comm, Group*);
  HILO_MPI_ENTRY(comm_create_group, "MPI_Comm_create_group", Comm, Group, int, Comm*);
  HILO_MPI_ENTRY(comm_dup, "MPI_Comm_dup", Comm, Comm*);
  HILO_MPI_ENTRY(group_incl, "MPI_Group_incl", Group, int, const int*, Group*);
  HILO_MPI_ENTRY(group_free, "MPI_Group_free", Group*);
  HILO_MPI_ENTRY(isend, "MPI_Isend", const void*, int, Type, int, int, Comm, Request*);
  HILO_MPI_ENTRY(irecv, "MPI_Irecv", void*, int, Type, int, int, Comm, Request*);
  HILO_MPI_ENTRY(recv, "MPI_Recv", void*, int, Type, int, int, Comm, void*);
  HILO_MPI_ENTRY(iprobe, "MPI_Iprobe", int, int, Comm, int*, void*);
  HILO_MPI_ENTRY(test, "MPI_Test", Request*, int*, void*);
  HILO_MPI_ENTRY(ibarrier, "MPI_Ibarrier", Comm, Request*);
  HILO_MPI_ENTRY(ibcast, "MPI_Ibcast", void*, int, Type, int, Comm, Request*);
  HILO_MPI_ENTRY(iallgather, "MPI_Iallgather", const void*, int, Type, void*, int, Type, Comm,
                 Request*);
  HILO_MPI_ENTRY(ialltoallv, "MPI_Ialltoallv", const void*, const int*, const int*, Type, void*,
                 const int*, const int*, Type, Comm, Request*);
};

#undef HILO_MPI_ENTRY

}  // namespace hilo

#endif  // HILO_RUNTIME_COLLECTIVES_MPI_LIBRARY_H_
