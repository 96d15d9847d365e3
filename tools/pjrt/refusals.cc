#include "tools/pjrt/refusals.h"

#include <algorithm>
#include <string_view>

#include "ir/status.h"

namespace hilo::pjrt {
namespace {

struct Missing {
  int slot;
  std::string_view function;      // Without its prefix.
  std::string_view purpose = {};  // Empty where the name says it all.
};

constexpr std::string_view kContexts = "the contexts of XLA's foreign function interface";
constexpr std::string_view kCosts = "cost analysis; hilo-run --profile measures a dump";
constexpr std::string_view kDma = "mapping host memory for DMA";
constexpr std::string_view kExport =
    "sharing an array's memory, as by DLPack; np.asarray copies it";
constexpr std::string_view kImport = "using foreign memory, as by DLPack; jnp.asarray copies it";
constexpr std::string_view kPeak = "resetting the statistics of memory";
constexpr std::string_view kPieces = "transfers to the device in pieces";
constexpr std::string_view kRaw = "reading an array's raw bytes";
constexpr std::string_view kSerialized = "serialized executables; --cache_dir keeps them on disk";
constexpr std::string_view kStreams = "send and recv with the host";
constexpr std::string_view kTopology = "topologies, and compiling without a device";

constexpr Missing kMissing[] = {
    {46, "Executable_GetCostAnalysis", kCosts},
    {49, "Executable_Serialize", kSerialized},
    {56, "Executable_DeserializeAndLoad", kSerialized},
    {57, "LoadedExecutable_Fingerprint"},
    {63, "Buffer_GetMemoryLayout"},
    {74, "Buffer_IncreaseExternalReferenceCount", kExport},
    {75, "Buffer_DecreaseExternalReferenceCount", kExport},
    {76, "Buffer_OpaqueDeviceMemoryDataPointer", kExport},
    {77, "CopyToDeviceStream_Destroy", kStreams},
    {78, "CopyToDeviceStream_AddChunk", kStreams},
    {79, "CopyToDeviceStream_TotalBytes", kStreams},
    {80, "CopyToDeviceStream_GranuleSize", kStreams},
    {81, "CopyToDeviceStream_CurrentBytes", kStreams},
    {82, "TopologyDescription_Create", kTopology},
    {83, "TopologyDescription_Destroy", kTopology},
    {84, "TopologyDescription_PlatformName", kTopology},
    {85, "TopologyDescription_PlatformVersion", kTopology},
    {86, "TopologyDescription_GetDeviceDescriptions", kTopology},
    {87, "TopologyDescription_Serialize", kTopology},
    {88, "TopologyDescription_Attributes", kTopology},
    {89, "Compile", kTopology},
    {93, "Client_CreateViewOfDeviceBuffer", kImport},
    {95, "Client_TopologyDescription", kTopology},
    {98, "ExecuteContext_Create", kContexts},
    {99, "ExecuteContext_Destroy", kContexts},
    {100, "Buffer_CopyRawToHost", kRaw},
    {101, "AsyncHostToDeviceTransferManager_Destroy", kPieces},
    {102, "AsyncHostToDeviceTransferManager_TransferData", kPieces},
    {103, "Client_CreateBuffersForAsyncHostToDevice", kPieces},
    {104, "AsyncHostToDeviceTransferManager_RetrieveBuffer", kPieces},
    {105, "AsyncHostToDeviceTransferManager_Device", kPieces},
    {106, "AsyncHostToDeviceTransferManager_BufferCount", kPieces},
    {107, "AsyncHostToDeviceTransferManager_BufferSize", kPieces},
    {108, "AsyncHostToDeviceTransferManager_SetBufferError", kPieces},
    {109, "AsyncHostToDeviceTransferManager_AddMetadata", kPieces},
    {110, "Client_DmaMap", kDma},
    {111, "Client_DmaUnmap", kDma},
    {112, "Client_CreateUninitializedBuffer"},
    {114, "TopologyDescription_Deserialize", kTopology},
    {115, "Client_CreateAliasBuffer"},
    {116, "Client_FulfillAliasBuffer"},
    {117, "LoadedExecutable_GetDeviceAssignment"},
    {118, "Client_CreateErrorBuffer"},
    {119, "AsyncHostToDeviceTransferManager_TransferLiteral", kPieces},
    {120, "Buffer_CopyRawToHostFuture", kRaw},
    {121, "Device_PoisonExecution"},
    {122, "Device_CreateAsyncTrackingEvent"},
    {123, "AsyncTrackingEvent_Destroy"},
    {124, "Executable_GetCompileOptions"},
    {125, "Buffer_DonateWithControlDependency"},
    {126, "Event_Create"},
    {127, "Event_Set"},
    {128, "Device_GetAttributes"},
    {129, "Client_Load", kTopology},
    {130, "LoadedExecutable_AddressableDeviceLogicalIds"},
    {131, "Buffer_Bitcast"},
    {133, "TopologyDescription_Fingerprint", kTopology},
    {134, "Executable_ParameterMemoryKinds"},
    {135, "Device_ClearMemoryStats", kPeak},
    {136, "TopologyDescription_MakeCanonicalShapeForMemorySpace", kTopology},
    {137, "TopologyDescription_GetMemorySpaceKindIds", kTopology},
};

}  // namespace

absl::Status RefuseSlot(int slot) {
  const Missing* missing = std::ranges::find(kMissing, slot, &Missing::slot);
  if (missing == std::end(kMissing)) {
    return Unimplemented("Hilo's PJRT plugin lacks function ", slot,
                         " of the table, which is newer than the plugin");
  }
  return Unimplemented("Hilo's PJRT plugin lacks PJRT_", missing->function,
                       missing->purpose.empty() ? "" : ", which is for ", missing->purpose);
}

}  // namespace hilo::pjrt
