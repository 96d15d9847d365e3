// The reader of npz and npy files.
#include "ir/formats/npz.h"
#include "ir/formats/npz_ranks.h"
#include "ir/status.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto arrays = hilo::ParseArrays({data, size});
  if (!arrays.ok()) return 0;
  for (const hilo::NamedArray& array : *arrays) {
    const auto again = hilo::ParseArrays(hilo::SerializeNpy(array.value));
    HILO_CHECK(again.ok(), again.status().message());
    HILO_CHECK(again->size() == 1 && again->front().value == array.value);
  }
  const hilo::NamedShape parameter{"x", hilo::Shape(hilo::ElementType::kBF16, {2, 3})};
  hilo::MatchArguments(*arrays, {&parameter, 1}).IgnoreError();
  return 0;
}
