#include "ir/formats/npy.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "ir/interpreter/arrays.h"
#include "ir/status.h"

namespace hilo {
namespace {

using enum ElementType;

constexpr uint32_t kMostHeaderBytes = 1 << 20;
constexpr size_t kMostDimensions = 128;

struct Dtype {
  std::string_view code;
  ElementType type;
  std::string_view name;  // Empty for void.
};

constexpr Dtype kDtypes[] = {
    {"b1", kPred, "bool"},     {"i1", kS8, "int8"},
    {"i2", kS16, "int16"},     {"i4", kS32, "int32"},
    {"i8", kS64, "int64"},     {"u1", kU8, "uint8"},
    {"u2", kU16, "uint16"},    {"u4", kU32, "uint32"},
    {"u8", kU64, "uint64"},    {"f2", kF16, "float16"},
    {"f4", kF32, "float32"},   {"f8", kF64, "float64"},
    {"c8", kC64, "complex64"}, {"c16", kC128, "complex128"},
    {"V1", kU8, ""},           {"V2", kU16, ""},
    {"f1", kU8, ""},  // How ml_dtypes saves float8_e5m2.
};

const Dtype* DtypeOf(ElementType type) {
  const Dtype* found = std::ranges::find(kDtypes, type, &Dtype::type);
  return found == std::end(kDtypes) ? nullptr : found;
}

struct Header {
  Shape shape;
  bool is_void;
  bool is_big_endian;
  bool is_fortran;
};

std::string_view SkipSpaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

// The text from the value of `key` on, or nothing.
std::string_view ValueOf(std::string_view dictionary, std::string_view key) {
  const size_t at = dictionary.find(key);
  const size_t colon = at == std::string_view::npos ? at : dictionary.find(':', at);
  return colon == std::string_view::npos ? "" : SkipSpaces(dictionary.substr(colon + 1));
}

std::optional<Int64s> ParseSizes(std::string_view text) {
  if (!text.starts_with('(')) return std::nullopt;
  Int64s sizes;
  for (text = SkipSpaces(text.substr(1)); !text.starts_with(')');) {
    int64_t size = -1;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), size).ptr;
    if (size < 0 || sizes.size() == kMostDimensions) return std::nullopt;
    sizes.push_back(size);
    text.remove_prefix(end - text.data());
    text.remove_prefix(std::min(text.find_first_not_of("L, "), text.size()));
  }
  int64_t count = 1;  // Even beside a size of zero, the others must not overflow a stride.
  for (int64_t size : sizes) {
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count)) return std::nullopt;
  }
  return sizes;
}

absl::StatusOr<Header> ParseHeader(std::string_view dictionary) {
  std::string_view descr = ValueOf(dictionary, "descr");
  const std::string_view order = ValueOf(dictionary, "fortran_order");
  const std::optional<Int64s> sizes = ParseSizes(ValueOf(dictionary, "shape"));
  if (descr.starts_with('[')) return InvalidArgument("structured arrays are not supported");
  if (descr.size() < 3 || !sizes || !(order.starts_with("True") || order.starts_with("False"))) {
    return InvalidArgument("the npy header is damaged");
  }
  descr = descr.substr(1, descr.find(descr[0], 1) - 1);
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  if (code.starts_with('O')) {
    return InvalidArgument("it holds pickled Python objects, which are refused; save plain arrays,",
                           " one for each leaf");
  }
  const Dtype* dtype = std::ranges::find(kDtypes, code, &Dtype::code);
  if (dtype == std::end(kDtypes)) {
    return InvalidArgument("its dtype '", absl::CHexEscape(ToAbsl(descr.substr(0, 16))),
                           "' is not a type of HLO");
  }
  return Header{Shape(dtype->type, *sizes), dtype->name.empty(), descr.starts_with('>'),
                order.starts_with("True")};
}

absl::StatusOr<Literal> Normalized(Literal stored, const Header& header) {
  const ElementType type = header.shape.type();
  if (header.is_big_endian && !header.is_void) {
    const int width = ByteWidth(ComponentType(type));
    const std::span<std::byte> bytes = stored.mutable_bytes();
    for (size_t i = 0; i < bytes.size(); i += width) std::ranges::reverse(bytes.subspan(i, width));
  }
  if (type == kPred) {
    for (uint8_t& byte : stored.mutable_data<uint8_t>()) byte = byte != 0;
  }
  if (!header.is_fortran) return stored;
  Int64s reversed = Sequence(header.shape.rank());
  std::ranges::reverse(reversed);
  return interpreter::Transposed(
      interpreter::Reshaped(stored, Select(header.shape.dimensions(), reversed)), reversed);
}

using Reader = absl::FunctionRef<absl::Status(std::span<std::byte>)>;

// Reads all the elements, and keeps those of `slice`. `header` loses its leading axis.
absl::StatusOr<Literal> ReadSlice(Header& header, RankSlice slice, Reader read) {
  constexpr int64_t kBytesPerRead = 1 << 20;
  const Shape whole = header.shape;
  if (whole.rank() == 0 || whole.dimension(0) != slice.ranks) {
    return InvalidArgument("its shape is [", StrJoin(whole.dimensions()), "], but with ",
                           slice.ranks, " ranks each array has a leading axis of ", slice.ranks);
  }
  header.shape = Shape(whole.type(), Int64Span(whole.dimensions()).subspan(1));
  HILO_ASSIGN_OR_RETURN(Literal value, Literal::Create(header.shape));
  // In C's order the file has all of rank 0, then all of rank 1, and so on. In Fortran's it has one
  // element of each rank in turn. `turn` is the bytes of one rank that lie together.
  const int64_t turn = header.is_fortran ? ByteWidth(whole.type()) : header.shape.byte_size();
  auto next = value.mutable_bytes().begin();
  std::vector<std::byte> buffer;
  for (int64_t start = 0; start < whole.byte_size(); start += std::ssize(buffer)) {
    buffer.resize(std::min(kBytesPerRead, whole.byte_size() - start));
    HILO_RETURN_IF_ERROR(read(buffer));
    for (int64_t at = 0, count = 0; at < std::ssize(buffer); at += count) {
      count = std::min(turn - (start + at) % turn, std::ssize(buffer) - at);
      if ((start + at) / turn % slice.ranks != slice.rank) continue;
      next = std::copy_n(buffer.begin() + at, count, next);
    }
  }
  return value;
}

absl::StatusOr<Literal> ReadWhole(const Header& header, Reader read) {
  HILO_ASSIGN_OR_RETURN(Literal value, Literal::Create(header.shape));
  HILO_RETURN_IF_ERROR(read(value.mutable_bytes()));
  return value;
}

}  // namespace

absl::StatusOr<NamedArray> ReadNpy(uint64_t size, Reader read, std::optional<RankSlice> slice) {
  std::string start(8, '\0');
  if (size >= 12) HILO_RETURN_IF_ERROR(read(std::as_writable_bytes(std::span(start))));
  if (!start.starts_with(kNpyMagic)) return InvalidArgument("it is not in the npy format");
  if (start[6] < 1 || start[6] > 3) {
    return InvalidArgument("version ", int{start[6]}, " of the npy format is not supported");
  }
  uint32_t length = 0;
  const size_t length_size = start[6] == 1 ? 2 : 4;
  HILO_RETURN_IF_ERROR(read(std::as_writable_bytes(std::span(&length, 1)).first(length_size)));
  size -= start.size() + length_size;
  if (length > size || length > kMostHeaderBytes)
    return InvalidArgument("the npy header is damaged");
  std::string dictionary(length, '\0');
  HILO_RETURN_IF_ERROR(read(std::as_writable_bytes(std::span(dictionary))));
  HILO_ASSIGN_OR_RETURN(Header header, ParseHeader(dictionary));
  if (header.shape.byte_size() != size - length) {
    return InvalidArgument("its header promises ", header.shape.byte_size(), " bytes of data, but ",
                           size - length, " follow");
  }
  HILO_ASSIGN_OR_RETURN(Literal value,
                        slice ? ReadSlice(header, *slice, read) : ReadWhole(header, read));
  HILO_ASSIGN_OR_RETURN(value, Normalized(std::move(value), header));
  return NamedArray{"arr_0", std::move(value), header.is_void};
}

std::string NpyHeader(const Shape& array) {
  const int width = ByteWidth(array.type());
  const Dtype* dtype = DtypeOf(array.type());
  std::string dictionary =
      StrCat("{'descr': '", dtype && width > 1 ? "<" : "|",
             dtype ? std::string(dtype->code) : StrCat("V", width),
             "', 'fortran_order': False, 'shape': (", StrJoin(array.dimensions(), ", "),
             array.rank() == 1 ? "," : "", "), }");
  constexpr int64_t kPrefix = 10;
  dictionary.resize(RoundUp(kPrefix + std::ssize(dictionary) + 1, 64) - kPrefix, ' ');
  dictionary.back() = '\n';
  return StrCat(kNpyMagic, '\1', '\0', static_cast<char>(dictionary.size()),
                static_cast<char>(dictionary.size() >> 8), dictionary);
}

std::string SerializeNpy(const Literal& array) {
  std::string bytes = NpyHeader(array.shape());
  bytes.append(array.data<char>().data(), array.bytes().size());
  return bytes;
}

std::string_view NumpyName(ElementType type) { return DtypeOf(type) ? DtypeOf(type)->name : ""; }

}  // namespace hilo
