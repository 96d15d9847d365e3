#include "codegen/gpu/records.h"

#include <utility>

namespace hilo {

void AddFields(RecordType& record, ElementType type) {
  record.insert(record.end(), IsComplex(type) ? 2 : 1, RegisterType(type));
}

int64_t BytesOf(const RecordType& record) {
  int64_t bytes = 0;
  for (Type field : record) bytes += SharedArray::BytesOf(field);
  return bytes;
}

SharedRecords::SharedRecords(KernelBuilder& b, const RecordType& type, int64_t size) {
  for (Type field : type) fields_.emplace_back(b, field, size);
}

Values SharedRecords::Load(Value index) const {
  Values record;
  for (const SharedArray& field : fields_) record.push_back(field.Load(index));
  return record;
}

void SharedRecords::Store(ValueSpan record, Value index) const {
  for (size_t i = 0; i < fields_.size(); ++i) fields_[i].Store(record[i], index);
}

ScratchRecords::ScratchRecords(FusionJob& job, RecordType type, int64_t size)
    : type_(std::move(type)) {
  for (Type field : type_) {
    offsets_.push_back(job.ReserveScratch(size * SharedArray::BytesOf(field)));
  }
}

Values ScratchRecords::Load(FusionKernel& kernel, Value index) const {
  Values record;
  for (size_t i = 0; i < type_.size(); ++i) {
    const Value stored =
        kernel.builder().Load(StoredType(type_[i]), kernel.Scratch(offsets_[i]), index);
    record.push_back(Convert(stored, type_[i]));
  }
  return record;
}

void ScratchRecords::Store(FusionKernel& kernel, ValueSpan record, Value index) const {
  for (size_t i = 0; i < type_.size(); ++i) {
    kernel.builder().Store(Convert(record[i], StoredType(type_[i])), kernel.Scratch(offsets_[i]),
                           index);
  }
}

}  // namespace hilo
