// The simulator as libnccl or librccl.
#include "runtime/gpu/vendors/nccl_api.h"
#include "tests/runtime/gpu/libraries/fake_vendor.h"

namespace hilo::gpu::nccl {
namespace {

using enum Exchange::Kind;

Collectives& Table() { return **sim::TheSimulator().OpenCollectives(); }

Result ResultOf(const absl::Status& status) {
  return sim::ToResult<int>(status) == 0 ? Result::kSuccess : Result::kInvalidUsage;
}

Result Enqueue(Exchange::Kind kind, const void* source, void* target, size_t count, Type type,
               Reduction reduction, int peer, Comm comm, void* stream) {
  const Exchange exchange{kind,
                          sim::Bytes(source),
                          sim::Bytes(target),
                          static_cast<int64_t>(count),
                          kExchangeTypes[static_cast<int>(type)],
                          reduction,
                          peer};
  return ResultOf(
      Table().Enqueue(FromVendor<CommHandle>(comm), exchange, FromVendor<Stream>(stream)));
}

}  // namespace

extern "C" {

const char* ncclGetErrorString(Result) { return sim::LastMessage().c_str(); }
Result ncclGetVersion(int* version) {
  *version = Table().GroupsAborts() ? 22203 : 22105;
  return Result::kSuccess;
}
Result ncclGetUniqueId(CommId* id) { return ResultOf(sim::Give(id, Table().NewId())); }
Result ncclCommInitRank(Comm* comm, int ranks, CommId id, int rank) {
  return ResultOf(sim::Give(comm, Table().InitRank(id, ranks, rank)));
}
Result ncclCommDestroy(Comm comm) {
  return ResultOf(Table().Destroy(FromVendor<CommHandle>(comm)));
}
Result ncclCommAbort(Comm comm) { return ResultOf(Table().Abort(FromVendor<CommHandle>(comm))); }
Result ncclCommGetAsyncError(Comm comm, Result* error) {
  *error = ResultOf(Table().AsyncError(FromVendor<CommHandle>(comm)));
  return Result::kSuccess;
}
Result ncclGroupStart() { return ResultOf(Table().GroupStart()); }
Result ncclGroupEnd() { return ResultOf(Table().GroupEnd()); }

Result ncclAllReduce(const void* source, void* target, size_t count, Type type, Reduction reduction,
                     Comm comm, void* stream) {
  return Enqueue(kAllReduce, source, target, count, type, reduction, 0, comm, stream);
}
Result ncclReduceScatter(const void* source, void* target, size_t count, Type type,
                         Reduction reduction, Comm comm, void* stream) {
  return Enqueue(kReduceScatter, source, target, count, type, reduction, 0, comm, stream);
}
Result ncclAllGather(const void* source, void* target, size_t count, Type type, Comm comm,
                     void* stream) {
  return Enqueue(kAllGather, source, target, count, type, {}, 0, comm, stream);
}
Result ncclBroadcast(const void* source, void* target, size_t count, Type type, int root, Comm comm,
                     void* stream) {
  return Enqueue(kBroadcast, source, target, count, type, {}, root, comm, stream);
}
Result ncclSend(const void* source, size_t count, Type type, int peer, Comm comm, void* stream) {
  return Enqueue(kSend, source, nullptr, count, type, {}, peer, comm, stream);
}
Result ncclRecv(void* target, size_t count, Type type, int peer, Comm comm, void* stream) {
  return Enqueue(kReceive, nullptr, target, count, type, {}, peer, comm, stream);
}

}  // extern "C"
}  // namespace hilo::gpu::nccl
