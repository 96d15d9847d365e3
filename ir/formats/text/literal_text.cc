#include "ir/formats/text/literal_text.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "ir/formats/limits.h"
#include "ir/formats/near_name.h"
#include "ir/status.h"

namespace hilo {
namespace {

uint64_t LowBits(int count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

uint64_t ReadNan(Scanner& in, ElementType type, bool negative) {
  const size_t start = in.offset();
  const FloatFormat& format = FormatOf(type);
  const uint64_t quiet = EncodeFloat(type, std::copysign(NAN, negative ? -1.0 : 1.0));
  if (!in.AcceptAdjacent('(')) return quiet;
  in.Expect("0x");
  const std::string_view rest = in.rest();
  uint64_t payload = 0;
  in.Seek(std::from_chars(rest.data(), rest.data() + rest.size(), payload, 16).ptr -
          in.text().data());
  in.Expect(')');
  const uint64_t mantissa = LowBits(format.mantissa_bits);
  if (payload == 0 || payload > mantissa) in.Fail(start, "no NaN of ", type, " has this payload");
  return format.has_infinity() ? (quiet & ~mantissa) | payload : quiet;
}

// Like XLA, rounds first to a double and then to the type.
uint64_t ReadFloat(Scanner& in, ElementType type) {
  const size_t start = in.Mark();
  if (!IsDigit(in.Adjacent())) {
    if (in.Accept("nan")) return ReadNan(in, type, /*negative=*/false);
    if (in.Accept("-nan")) return ReadNan(in, type, /*negative=*/true);
  }
  const double value = in.Float();
  const uint64_t code = EncodeFloat(type, value);
  // A type with neither infinity nor NaN saturates, which shows as a large change of value.
  if (std::isfinite(value) &&
      !(std::abs(DecodeFloat(type, code) - value) <= std::abs(value) / 2 + 1)) {
    in.Fail(start, Quoted(in.Since(start)), " is out of range for ", type);
  }
  return code;
}

uint64_t ReadInteger(Scanner& in, ElementType type) {
  const size_t start = in.Mark();
  const bool negative = in.AcceptAdjacent('-');
  const std::string_view rest = in.rest();
  uint64_t magnitude = 0;
  const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), magnitude);
  in.Seek(end - in.text().data());
  if (error == std::errc::invalid_argument || ContinuesWord(in.Adjacent())) {
    in.Seek(start);
    in.FailExpecting(StrCat("an element of type ", type));
    return 0;
  }
  const int bits = BitWidth(type);
  // XLA reads u64 through a signed integer, and old versions printed it so.
  const bool may_be_negative = IsSigned(type) || type == ElementType::kU64;
  const uint64_t most = !negative         ? LowBits(bits - IsSigned(type))
                        : may_be_negative ? uint64_t{1} << (bits - 1)
                                          : 0;
  if (error != std::errc() || magnitude > most) {
    in.Fail(start, Quoted(in.Since(start)), " is out of range for ", type);
  }
  return (negative ? -magnitude : magnitude) & LowBits(bits);
}

// Fills an array in row-major order. The recursion is as deep as the rank.
class ArrayReader {
 public:
  ArrayReader(Scanner& in, const Shape& shape, std::byte* data)
      : in_(in), shape_(shape), type_(ComponentType(shape.type())), next_(data) {}

  void Read(int64_t dimension) {
    if (dimension == shape_.rank()) return ReadElement();
    const size_t start = in_.Mark();
    const int64_t size = shape_.dimension(dimension);
    if (in_.Peek() != '{') return in_.FailExpecting(StrCat("'{' for the rank of ", shape_));
    in_.Expect('{');
    int64_t count = 0;
    for (; in_.ok() && !in_.Accept('}'); ++count) {
      if (count == size) {
        return in_.Fail(in_.Mark(), "expected '}' after the ", size, " elements of dimension ",
                        dimension, " of ", shape_);
      }
      Read(dimension + 1);
      in_.Accept(',');  // XLA needs none.
    }
    if (count < size) {
      in_.Fail(start, "dimension ", dimension, " of ", shape_, " has ", size, " elements, but ",
               count, " are written");
    }
  }

 private:
  void ReadElement() {
    if (in_.Peek() == '{') {
      return in_.Fail(in_.Mark(), "the braces are nested deeper than the rank of ", shape_);
    }
    if (type_ == shape_.type()) return ReadReal();
    in_.Expect('(');
    ReadReal();
    in_.Expect(',');
    ReadReal();
    in_.Expect(')');
  }

  void ReadReal() {
    const uint64_t bits = is_float_                     ? ReadFloat(in_, type_)
                          : type_ != ElementType::kPred ? ReadInteger(in_, type_)
                          : StartsWord(in_.Peek())      ? in_.Boolean()
                                                        : in_.Integer() != 0;
    std::memcpy(next_, &bits, width_);
    next_ += width_;
  }

  Scanner& in_;
  const Shape& shape_;
  const ElementType type_;  // Of a complex array, that of its parts.
  const bool is_float_ = IsFloat(type_);
  const int width_ = ByteWidth(type_);
  std::byte* next_;
};

bool AcceptElision(Scanner& in) {
  const size_t start = in.Mark();
  if (in.Accept('{') && in.Accept("...") && in.Accept('}')) return true;
  in.Seek(start);
  return false;
}

Literal ValueOrFail(Scanner& in, absl::StatusOr<Literal> literal) {
  if (literal.ok()) return *std::move(literal);
  in.Fail(in.Mark(), literal.status().message());
  return Literal();
}

absl::Status CheckHasValues(const Shape& leaf) {
  if (leaf.is_token() || (leaf.is_array() && !Contains(leaf.dimensions(), Shape::kUnbounded))) {
    return absl::OkStatus();
  }
  return InvalidArgument("a constant cannot have the shape ", leaf);
}

// The elements' bytes in base64: exact, and far quicker than digits. XLA does not read this form.
Literal ReadEncodedArray(Scanner& in, const Shape& shape) {
  const size_t start = in.Mark();
  std::string bytes;
  if (!absl::Base64Unescape(in.String(), &bytes) || std::ssize(bytes) != shape.byte_size()) {
    in.Fail(start, "expected the ", shape.byte_size(), " bytes of ", shape, " in base64");
    return Literal();
  }
  const int bits = shape.type() == ElementType::kPred ? 1 : BitWidth(shape.type());
  if (bits < 8) {
    for (char& byte : bytes) byte = static_cast<char>(byte & LowBits(bits));
  }
  return ValueOrFail(in, Literal::FromBytes(shape, std::as_bytes(std::span(bytes))));
}

Literal ReadTupleValues(Scanner& in, ShapeReader& shapes, const Shape& shape) {
  const size_t start = in.Mark();
  const auto fail = [&] {
    in.Fail(start, "this value must have the ", shape.elements().size(), " elements of ", shape);
  };
  std::vector<Literal> elements;
  in.List('(', ')', [&] {
    if (elements.size() == shape.elements().size()) return fail();
    const Shape& element = shape.element(elements.size());
    // Older versions of XLA repeat each leaf's shape.
    if (in.Peek() != '(' && shapes.IsNext() && shapes.ReadBeforeValues() != element) return fail();
    elements.push_back(ReadValues(in, shapes, element));
  });
  if (elements.size() < shape.elements().size()) fail();
  return Literal::Tuple(std::move(elements));
}

Literal ReadLiteral(Scanner& in, ShapeReader& shapes, int depth) {
  if (in.Peek() != '(') return ReadValues(in, shapes, shapes.ReadBeforeValues());
  if (depth >= kDeepestNesting) {
    in.Fail(in.Mark(), "this literal is nested more than ", kDeepestNesting, " deep");
  }
  std::vector<Literal> elements;
  in.List('(', ')', [&] { elements.push_back(ReadLiteral(in, shapes, depth + 1)); });
  return Literal::Tuple(std::move(elements));
}

void AppendFloatCode(std::string& out, ElementType type, uint64_t code) {
  const double value = DecodeFloat(type, code);
  if (std::isnan(value)) {
    const FloatFormat& format = FormatOf(type);
    const bool has_sign = format.specials != FloatFormat::Specials::kPowerOfTwo;
    out += has_sign && code >> (BitWidth(type) - 1) ? "-nan" : "nan";
    const uint64_t payload = code & LowBits(format.mantissa_bits);
    if (format.has_infinity() && payload != uint64_t{1} << (format.mantissa_bits - 1)) {
      StrAppend(out, "(0x", absl::Hex(payload), ")");
    }
    return;
  }
  constexpr int kNarrowDigits = 6;  // Enough for every type of 16 bits or fewer.
  constexpr int kFloatDigits = 9;
  constexpr auto kGeneral = std::chars_format::general;
  char text[32];
  char* end = nullptr;
  if (type == ElementType::kF32) {
    // The reader rounds to a double first. The shortest digits that identify a float can then round
    // to its neighbour.
    end = std::to_chars(text, std::end(text), static_cast<float>(value)).ptr;
    double back = 0;
    std::from_chars(text, end, back);
    if (static_cast<float>(back) != value) {
      end = std::to_chars(text, std::end(text), value, kGeneral, kFloatDigits).ptr;
    }
  } else if (type == ElementType::kF64) {
    // XLA would read a long run of digits as an integer, and overflow.
    const bool is_huge = std::abs(value) >= 1e18;
    end = is_huge ? std::to_chars(text, std::end(text), value, std::chars_format::scientific).ptr
                  : std::to_chars(text, std::end(text), value).ptr;
  } else {
    end = std::to_chars(text, std::end(text), value, kGeneral, kNarrowDigits).ptr;
  }
  out.append(text, end - text);
}

void AppendElement(std::string& out, const Literal& array, int64_t i) {
  const ElementType type = array.shape().type();
  if (IsFloat(type)) return AppendFloatCode(out, type, array.GetBits(i));
  if (IsSigned(type)) return AppendInteger(out, array.GetInteger(i));
  if (IsUnsigned(type)) return StrAppend(out, array.GetBits(i));
  if (type == ElementType::kPred) return StrAppend(out, array.GetBits(i) ? "true" : "false");
  const int width = ByteWidth(type) / 2;
  for (int part = 0; part < 2; ++part) {
    uint64_t code = 0;
    std::memcpy(&code, &array.bytes()[(2 * i + part) * width], width);
    out += part == 0 ? "(" : ", ";
    AppendFloatCode(out, ComponentType(type), code);
  }
  out += ')';
}

void AppendRows(std::string& out, const Literal& array, int64_t dimension, int64_t& next) {
  const Shape& shape = array.shape();
  if (dimension == shape.rank()) return AppendElement(out, array, next++);
  const bool spaced = shape.rank() > 1 && shape.dimension(dimension) > 0;
  out += spaced ? "{ " : "{";
  for (int64_t i = 0; i < shape.dimension(dimension); ++i) {
    if (i > 0) out += ", ";
    AppendRows(out, array, dimension + 1, next);
  }
  out += spaced ? " }" : "}";
}

// An empty array still takes a pair of braces for each row, as f32[1000000000,0] would.
bool HasManyEmptyRows(const Shape& array) {
  constexpr int64_t kMany = 4096;
  const Int64s& dimensions = array.dimensions();
  const size_t zero = std::ranges::find(dimensions, 0) - dimensions.begin();
  return zero < dimensions.size() && Product(Int64Span(dimensions).first(zero)) > kMany;
}

}  // namespace

absl::StatusOr<Literal> ElidedValue(const Shape& shape) {
  std::vector<Literal> leaves;
  for (const Shape& leaf : shape.Leaves()) {
    HILO_RETURN_IF_ERROR(CheckHasValues(leaf));
    HILO_ASSIGN_OR_RETURN(leaves.emplace_back(),
                          leaf.element_count() > 0 ? Literal::Elided(leaf) : Literal::Create(leaf));
  }
  return Literal::FromLeaves(shape, leaves);
}

Literal ReadValues(Scanner& in, ShapeReader& shapes, const Shape& shape) {
  if (AcceptElision(in)) return ValueOrFail(in, ElidedValue(shape));
  if (shape.is_tuple()) return ReadTupleValues(in, shapes, shape);
  if (const absl::Status status = CheckHasValues(shape); !status.ok())
    return ValueOrFail(in, status);
  if (shape.is_token()) {
    in.AcceptWord("token");
    return Literal::Token();
  }
  if (in.Peek() == '"') return ReadEncodedArray(in, shape);
  // XLA takes a lone value for the first element of an array, and zeros for the rest.
  const bool is_lone = in.Peek() != '{' && shape.element_count() >= 1;
  if (is_lone && shape.byte_size() > kMostModuleBytes) {
    in.Fail(in.Mark(), "a constant of ", shape, " is too large: the limit is 2 GiB");
    return Literal();
  }
  // Each element takes a character and a separator, so the text bounds what is allocated.
  if (!is_lone && shape.element_count() > static_cast<int64_t>(in.rest().size()) / 2 + 1) {
    in.Fail(in.Mark(), shape, " has ", shape.element_count(),
            " elements, but far fewer are written");
    return Literal();
  }
  Literal array = ValueOrFail(in, Literal::Create(shape));
  if (in.ok())
    ArrayReader(in, shape, array.mutable_bytes().data()).Read(is_lone ? shape.rank() : 0);
  return array;
}

Literal ReadLiteral(Scanner& in, ShapeReader& shapes) { return ReadLiteral(in, shapes, 0); }

void AppendValues(std::string& out, const Literal& literal, int64_t most_elements) {
  const Shape& shape = literal.shape();
  if (shape.is_tuple()) {
    out += '(';
    for (size_t i = 0; i < literal.elements().size(); ++i) {
      if (i > 0) out += ", ";
      AppendValues(out, literal.elements()[i], most_elements);
    }
    out += ')';
  } else if (!shape.is_array()) {
    out += Name(shape.type());
  } else if (literal.is_elided() || shape.element_count() > most_elements ||
             HasManyEmptyRows(shape)) {
    out += "{...}";
  } else {
    int64_t next = 0;
    AppendRows(out, literal, 0, next);
  }
}

void AppendLiteral(std::string& out, const Literal& literal, bool layouts) {
  const Shape& shape = literal.shape();
  if (shape.is_tuple()) {
    out += '(';
    for (size_t i = 0; i < literal.elements().size(); ++i) {
      if (i > 0) out += ", ";
      AppendLiteral(out, literal.elements()[i], layouts);
    }
    out += ')';
    return;
  }
  const bool lacks_layout = layouts && !shape.layout();
  AppendShape(out, lacks_layout ? shape.WithLayout(Layout::RowMajor(shape.rank())) : shape,
              layouts);
  if (!shape.is_array()) return;
  out += ' ';
  AppendValues(out, literal);
}

}  // namespace hilo
